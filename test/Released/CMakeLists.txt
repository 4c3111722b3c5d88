add_spmd_tool(released-host Host.cpp FormerNames.cpp
  LINK ShardOpt::Conversion ShardOpt::Import ShardOpt::Passes ShardOpt::Runtime ShardOpt::Solver
    ShardOpt::Advisor ShardOpt::Lowering ShardOpt::Prepare ShardOpt::Render)
