add_spmd_tool(released-host Host.cpp
  LINK ShardOpt::Conversion ShardOpt::Import ShardOpt::Passes ShardOpt::Runtime ShardOpt::Solver)
