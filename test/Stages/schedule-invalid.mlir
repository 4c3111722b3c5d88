// RUN: shard-opt %s --split-input-file --verify-diagnostics

spmd.mesh @m = <pp = 2>
// expected-error @below {{the schedule has format 2, but this release reads format 1}}
func.func private @f() attributes {spmd.pipeline = #spmd.pipeline<
    version = 2, name = "", axis = "pp", layers = [1, 1], actions = ["F0 . .", ". . F0"]>}

// -----

spmd.mesh @m = <pp = 2>
// expected-error @below {{for each the same number of chunks}}
func.func private @f() attributes {spmd.pipeline = #spmd.pipeline<
    version = 1, name = "", axis = "pp", layers = [1, 1, 1], actions = ["F0 . .", ". . F0"]>}

// -----

spmd.mesh @m = <pp = 2>
// expected-error @below {{stage 0 has the action 'X'}}
func.func private @f() attributes {spmd.pipeline = #spmd.pipeline<
    version = 1, name = "", axis = "pp", layers = [1, 1], actions = ["F0 . X", ". . F0"]>}

// -----

spmd.mesh @m = <pp = 2>
// expected-error @below {{expected stage 1 to have a string with an action for each tick}}
func.func private @f() attributes {spmd.pipeline = #spmd.pipeline<
    version = 1, name = "", axis = "pp", layers = [1, 1], actions = ["F0 .", ". . F0"]>}

// -----

spmd.mesh @m = <pp = 2>
// expected-error @below {{F0 on stage 0 runs twice}}
func.func private @f() attributes {spmd.pipeline = #spmd.pipeline<
    version = 1, name = "", axis = "pp", layers = [1, 1], actions = ["F0 F0 .", ". . F0"]>}

// -----

spmd.mesh @m = <pp = 2>
// expected-error @below {{F1 on stage 1 never runs}}
func.func private @f() attributes {spmd.pipeline = #spmd.pipeline<
    version = 1, name = "", axis = "pp", layers = [1, 1], actions = ["F0 . F1", ". . F0"]>}

// -----

spmd.mesh @m = <pp = 2>
// expected-error @below {{F0 on stage 1 is in tick 0, but its input is made in tick 2, so the stages would deadlock}}
func.func private @f() attributes {spmd.pipeline = #spmd.pipeline<
    version = 1, name = "", axis = "pp", layers = [1, 1], actions = [". . F0", "F0 . ."]>}

// -----

spmd.mesh @m = <pp = 2>
// expected-error @below {{it would be overwritten; expected tick 2}}
func.func private @f() attributes {spmd.pipeline = #spmd.pipeline<
    version = 1, name = "", axis = "pp", layers = [1, 1], actions = ["F0 . . .", ". . . F0"]>}

// -----

spmd.mesh @m = <pp = 2>
// expected-error @below {{B0 on stage 1 runs before the pass whose values it reads}}
func.func private @f() attributes {spmd.pipeline = #spmd.pipeline<
    version = 1, name = "", axis = "pp", layers = [1, 1], actions = ["F0 . . B0", ". B0 F0 ."]>}

// -----

spmd.mesh @m = <pp = 2>
// expected-error @below {{pass the limit of 1048576}}
func.func private @f() attributes {spmd.pipeline = #spmd.pipeline<
    version = 1, name = "", axis = "pp", layers = [1, 1], actions = ["F9999999 . .", ". . F0"]>}

// -----

spmd.mesh @m = <pp = 2>
// expected-error @below {{expected 'losses' to name a stage for each micro-batch}}
func.func private @f() attributes {spmd.pipeline = #spmd.pipeline<
    version = 1, name = "", axis = "pp", layers = [1, 1], losses = [2],
    actions = ["F0 . . . . . . B0", ". . F0 . . B0 . ."]>}

// -----

spmd.mesh @m = <pp = 2>
// expected-error @below {{B0 on stage 1 is in tick 5, but its loss is computed on stage 0 in tick 6; expected tick 9}}
func.func private @f() attributes {spmd.pipeline = #spmd.pipeline<
    version = 1, name = "", axis = "pp", layers = [1, 1], losses = [0],
    actions = ["F0 . . . . . . B0", ". . F0 . . B0 . ."]>}

// -----

spmd.mesh @m = <pp = 2>
// expected-error @below {{stage 1 has two activations to pass on in tick 3}}
func.func private @f() attributes {spmd.pipeline = #spmd.pipeline<
    version = 1, name = "", axis = "pp", layers = [1, 1], losses = [1, 1],
    actions = ["F0 F1 . . . . . B0 B1", ". . F0 F1 . B0 B1 . ."]>}
