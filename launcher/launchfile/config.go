// Package launchfile declares launch.yaml and reads it.
package launchfile

import "time"

// Config is a launch.yaml with its placeholders replaced and its defaults applied.
type Config struct {
	Version    int         `key:"version" enum:"1" default:"1" doc:"The version of the file's format."`
	Train      Train       `key:"train" doc:"What each worker runs, and how the workers are started."`
	Checkpoint *Checkpoint `key:"checkpoint" aka:"ckpt" doc:"Where the program saves, and how it resumes. Without it, nothing is resumed."`
	Signal     Signal      `key:"signal" doc:"How the workers are asked to save and stop before a time limit or preemption."`
	GPU        GPU         `key:"gpu" doc:"The health check of the GPUs."`
}

// Command is a program to run. Exactly one field is set.
type Command struct {
	Argv []string `form:""`
	Bash string   `form:"" type:"bash"`
}

// Train says what each worker runs and how the workers are started.
type Train struct {
	Command      Command       `key:"command" aka:"cmd,script" doc:"The program, without torchrun. A list is its arguments, and text is bash, run for each worker. Required."`
	ProcsPerNode int           `key:"procsPerNode" min:"1" max:"4096" aka:"nprocPerNode,gpusPerNode,ntasksPerNode" doc:"Workers on each node. Default: the node's visible GPUs, or 1."`
	Runner       string        `key:"runner" enum:"direct,torchrun,perNode,perDevice" default:"direct" doc:"Who starts the workers."`
	HangTimeout  time.Duration `key:"hangTimeout" aka:"timeout" or:"auto,off" type:"duration, auto or off" doc:"With auto, the default, a job's supervisor restarts an attempt that is stuck. A duration ends the attempt when no rank has printed anything, and no checkpoint has appeared, for that long."`
	StallAfter   time.Duration `key:"stallAfter" default:"5m" doc:"The least time without progress that a job's supervisor reports as a stall."`
	Srun         []string      `key:"srun" doc:"A site's own options for the srun that starts the agents."`
	Address      string        `key:"address" aka:"masterAddr,interface" doc:"The address or network interface at which other nodes reach the first one. Default: found at run time."`
	Lease        time.Duration `key:"lease" default:"20s" doc:"The silence after which a node counts as lost."`
}

// Checkpoint says where saves are and how to resume from one.
type Checkpoint struct {
	Root       string   `key:"root" aka:"dir,path,directory" doc:"The folder in which the program saves. Required."`
	Framework  string   `key:"framework" enum:"hf,lightning,dcp,accelerate,deepspeed,orbax,megatron,manual,generic" aka:"type,format" doc:"Whose rule says that a save is complete. Required."`
	ResumeFlag string   `key:"resumeFlag" aka:"resume" doc:"Added to the command with the checkpoint's path. With a trailing =, the two form one argument."`
	Pattern    string   `key:"pattern" doc:"The name of a save, with {step} for its number. Default: the framework's."`
	Complete   []string `key:"complete" doc:"For generic: the files that a complete save holds, with the one that is written last at the end. They may have * and {step}, and {rank} for one from each rank."`
	Latest     string   `key:"latest" aka:"tracker" doc:"For generic: a file in the root that holds the name or step of the newest complete save."`
	ResumeArgs []string `key:"resumeArgs" doc:"In place of resumeFlag: arguments that are added to resume, with {path}, {root}, {name} and {step} filled in."`
	Backup     bool     `key:"backup" doc:"Keep a copy of the last complete save, and put it back if that save is torn. For programs that overwrite theirs. Default: false."`
	OnMismatch string   `key:"onMismatch" enum:"warn,refuse,resume" doc:"What to do when another command wrote the newest save. Default: warn."`
	OnTorn     string   `key:"onTorn" enum:"auto,stop,skip" doc:"What to do when the newest save is torn. The default, auto, stops a plain command or steps that find their own save, and otherwise skips it."`
}

// Signal is how a program is asked to save and stop.
type Signal struct {
	Name     string        `key:"name" default:"TERM" doc:"The signal: TERM, INT, HUP, QUIT, USR1, USR2, ALRM, URG, XCPU or WINCH."` // without SIG
	Grace    time.Duration `key:"grace" default:"2m" aka:"gracePeriod,graceTime,timeout" doc:"The longest time that a save may take. 0s means no save on a signal. The default shrinks to fit a short time limit."`
	Explicit bool          // the user set the grace
}

// GPU holds the health check's settings.
type GPU struct {
	Health string `key:"health" enum:"off,optional,required" default:"optional" doc:"Whether GPUs are checked, and whether a node without NVML is an error."`
}
