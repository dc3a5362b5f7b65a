package jobfile

import (
	_ "embed"
	"time"

	"dispatch-slurm/launcher/launchfile"
	"dispatch-slurm/launcher/yamlfile"
)

// Starter is a job file for a new user to edit.
//
//go:embed starter.yaml
var Starter string

// document declares job.yaml.
type document struct {
	Version int    `key:"version" enum:"1" default:"1" doc:"The version of the file's format."`
	Name    string `key:"name" aka:"jobName" doc:"The job's name. Default: the file's, without its extension."`
	settings
	Stages   []stage  `key:"stages" aka:"pipeline,jobs" doc:"In place of command: Slurm jobs of their own."`
	Snapshot snapshot `key:"snapshot" doc:"Run from a copy of workdir's files, taken at submit."`
}

type stage struct {
	Name  string `key:"name" doc:"The stage's name. Required."`
	Needs words  `key:"needs" aka:"dependsOn,after,dependencies,requires" doc:"The stages that must end first."`
	When  string `key:"when" enum:"success,failure,always" default:"success" doc:"How those stages must have ended for this one to run."`
	settings
}

// settings are the keys that a stage can change.
type settings struct {
	site
	Workdir      string                 `key:"workdir" aka:"chdir,cwd,workingDir,workingDirectory" doc:"Where the job runs, relative to the job file. It must exist. Default: the job file's folder."`
	Command      launchfile.Command     `key:"command" aka:"cmd,run,script" doc:"What to run, once, on the batch node. A list is a program's arguments, and text is bash. Default: [launch, train]."`
	Launch       launchSource           `key:"launch" aka:"train" doc:"The launch file's path, relative to the job file, or the document itself. Default: launch.yaml."`
	Steps        []stepGroup            `key:"steps" doc:"In place of command: srun steps in one allocation, in order."`
	Checkpoint   *launchfile.Checkpoint `key:"checkpoint" aka:"ckpt" doc:"Where the command or the steps save, and how they resume. It has the keys of the launch file's section."`
	OnCheckpoint *onCheckpoint          `key:"onCheckpoint" aka:"onSave,eval,evaluate,evaluation" doc:"A command that runs for each save, as a Slurm job of its own."`
	Sweep        yamlfile.Map[axis]     `key:"sweep" aka:"array,matrix,grid" doc:"A job array over the grid of these axes. An axis is a list of values, a list of maps whose values go together, or a map with range, files, uniform or logUniform."`
	Sample       *sample                `key:"sample" aka:"random,trials" doc:"Run random points of the sweep in place of its grid."`
}

// site holds the keys that a profile can set.
type site struct {
	Resources   resources            `key:"resources" aka:"slurm" doc:"What to ask Slurm for. Nothing else is asked for."`
	Sbatch      []string             `key:"sbatch" doc:"Any other options of sbatch, in order, one to an item."`
	Output      string               `key:"output" aka:"stdout,log" doc:"The file that output is appended to, relative to workdir. Default: one in the run's folder."`
	Error       string               `key:"error" aka:"stderr" doc:"The same for standard error. Default: with the output."`
	Vars        yamlfile.Map[string] `key:"vars" aka:"variables,params" doc:"Values for placeholders."`
	Env         yamlfile.Map[string] `key:"env" aka:"environment,export" doc:"Environment variables. Names that start with DISPATCH_ are taken."`
	Setup       string               `key:"setup" type:"bash" aka:"modules" doc:"Runs once in each Slurm job, before the command. The variables that it sets reach the command, and a failure ends the unit."`
	NodeSetup   string               `key:"nodeSetup" type:"bash" doc:"Runs once in each Slurm job on every node."`
	Teardown    string               `key:"teardown" type:"bash" aka:"cleanup" doc:"Runs at the end of each Slurm job. It cannot change the exit code."`
	Recovery    recovery             `key:"recovery" doc:"How far a unit is carried through failures."`
	Metrics     yamlfile.Map[string] `key:"metrics" doc:"Metrics to read from the output, beyond the loss: a name, and a regular expression with one group."`
	Signal      launchfile.Signal    `key:"signal" doc:"How the command is asked to save and stop before a time limit or preemption."`
	MaxParallel int                  `key:"maxParallel" min:"1" aka:"throttle,concurrency" doc:"The most points of the sweep that run at once. Default: no limit."`
	Notify      *notification        `key:"notify" aka:"notifications,notification,alerts,webhook" doc:"Whom to tell when the run ends or stalls. No stage can have its own."`
	Container   *container           `key:"container" doc:"Run the user's programs in a container."`
}

// Each field with an sbatch tag becomes that option.
type resources struct {
	Nodes         int       `key:"nodes" sbatch:"nodes" min:"1" range:"" type:"number or range" aka:"nnodes,numNodes" doc:"The number of nodes, or a range such as 2-4: start with what Slurm gives, and go on with fewer after a loss."`
	Ntasks        int       `key:"ntasks" sbatch:"ntasks" min:"1" aka:"tasks" doc:"Tasks in the whole job."`
	NtasksPerNode int       `key:"ntasksPerNode" sbatch:"ntasks-per-node" min:"1" aka:"tasksPerNode" doc:"Tasks on each node."`
	CpusPerTask   int       `key:"cpusPerTask" sbatch:"cpus-per-task" min:"1" aka:"cpu,cpus,cores" doc:"CPUs for each task."`
	GpusPerNode   gpus      `key:"gpusPerNode" sbatch:"gpus-per-node" type:"count" aka:"gpu" doc:"GPUs on each node: 4, or a100:4. Use only one of the four GPU keys."`
	Gpus          gpus      `key:"gpus" sbatch:"gpus" type:"count" doc:"GPUs in the whole job."`
	GpusPerTask   gpus      `key:"gpusPerTask" sbatch:"gpus-per-task" type:"count" doc:"GPUs for each task."`
	Gres          words     `key:"gres" sbatch:"gres" doc:"Generic resources on each node, such as gpu:a100:4."`
	Mem           memory    `key:"mem" sbatch:"mem" type:"size" aka:"memory,ram,memPerNode" doc:"Memory on each node: 60G, 60GB or 1.5T. A bare number is megabytes, and 0 is all. Use only one of the three memory keys."`
	MemPerCPU     memory    `key:"memPerCpu" sbatch:"mem-per-cpu" type:"size" doc:"Memory for each CPU."`
	MemPerGPU     memory    `key:"memPerGpu" sbatch:"mem-per-gpu" type:"size" doc:"Memory for each GPU."`
	Time          timeLimit `key:"time" sbatch:"time" type:"time" aka:"walltime,timeLimit,timeout" doc:"The limit of each Slurm job: 90m, 10h, 2d, or Slurm's 15 (minutes), 4:00 (minutes), 12:00:00 and 2-12 (days and hours)."`
	TimeMin       timeLimit `key:"timeMin" sbatch:"time-min" type:"time" aka:"minTime" doc:"The shortest limit that Slurm may give in place of time, to start the job sooner."`
	Partition     words     `key:"partition" sbatch:"partition" aka:"queue" doc:"The partition, or several to choose from."`
	Account       string    `key:"account" sbatch:"account" aka:"project" doc:"The account to charge."`
	QOS           string    `key:"qos" sbatch:"qos" doc:"The quality of service."`
	Reservation   string    `key:"reservation" sbatch:"reservation" doc:"The reservation to run in."`
	Constraint    string    `key:"constraint" sbatch:"constraint" doc:"Features that the nodes must have."`
	Nodelist      words     `key:"nodelist" sbatch:"nodelist" doc:"Nodes to use."`
	Exclude       words     `key:"exclude" sbatch:"exclude" doc:"Nodes to avoid."`
	Exclusive     exclusive `key:"exclusive" sbatch:"exclusive" type:"boolean or text" doc:"Share the nodes with no other job. Also user, mcs or topo."`
}

type recovery struct {
	Retries        *int          `key:"retries" aka:"maxRetries,restarts,maxRestarts" doc:"Restarts in a row with no newly published checkpoint. Default: 3 with a checkpoint section, else 0."`
	MaxJobs        *int          `key:"maxJobs" min:"1" doc:"Slurm jobs for each unit. Default: 20 with a checkpoint section or continueOn, not counting those that are preempted; else 1, which means no standby."`
	ContinueOn     words         `key:"continueOn" aka:"requeue,requeueOn,retryOn" doc:"The reasons that lead to a further Slurm job, such as [preempted, node-lost]. Default: all that can."`
	SpareNodes     int           `key:"spareNodes" default:"0" max:"10000" aka:"spares" doc:"Nodes allocated on top of resources.nodes, to take a lost one's place."`
	FatalExitCodes []int         `key:"fatalExitCodes" min:"1" max:"255" doc:"The program's exit codes that are never retried."`
	DoneFile       string        `key:"doneFile" doc:"A path relative to workdir. Exit 0 without this file means: go on in the next Slurm job."`
	Lease          time.Duration `key:"lease" default:"20s" doc:"The silence after which a node counts as lost."`
	HangTimeout    time.Duration `key:"hangTimeout" or:"auto,off" type:"duration, auto or off" doc:"With auto, the default, an attempt that is stuck restarts from its last save. A duration ends an attempt that has printed nothing for that long."`
	StallAfter     time.Duration `key:"stallAfter" default:"5m" doc:"The least time without progress that counts as a stall."`
	OnNaN          string        `key:"onNaN" enum:"warn,stop,rollback" default:"warn" doc:"What to do when the loss stays NaN or infinite. A rollback restarts from the last save before that."`
	OutageWait     time.Duration `key:"outageWait" default:"2m" doc:"The longest outage to wait out when a unit that has worked keeps failing at its start. 0 restarts at once."`
}

type launchSource struct {
	Path   string             `form:"" type:"path"`
	Inline *launchfile.Config `form:""`
}

type stepGroup struct {
	step
	Parallel []step `key:"parallel" doc:"In place of the other keys: steps that run side by side."`
}

type step struct {
	Name        string             `key:"name" doc:"The step's name. Default: step1, step2 and so on."`
	Command     launchfile.Command `key:"command" aka:"cmd,run" doc:"What each task runs. Required, unless the step has launch."`
	Launch      launchSource       `key:"launch" doc:"The step's own launch file or document, for 'launch train'. Default: the job's."`
	Background  bool               `key:"background" doc:"Go on to the next step, and stop this one when the others have finished."`
	Ready       *ready             `key:"ready" doc:"What a background step must offer before the next step starts: one of http, tcp and file."`
	OnFailure   string             `key:"onFailure" enum:"fail,restart,ignore" default:"fail" doc:"What a background step's failure does: end the attempt, start the step again alone, or nothing."`
	Restarts    int                `key:"restarts" default:"3" doc:"For onFailure: restart, the most restarts in a row."`
	Nodes       int                `key:"nodes" min:"1" doc:"The step's nodes. Default: the batch node, or all for 'launch train'."`
	Ntasks      int                `key:"ntasks" min:"1" aka:"tasks" doc:"The step's tasks. Default: one on each of its nodes."`
	Gpus        gpus               `key:"gpus" type:"count" doc:"GPUs for the whole step."`
	CpusPerTask int                `key:"cpusPerTask" min:"1" aka:"cpus" doc:"CPUs for each task."`
	Mem         memory             `key:"mem" type:"size" aka:"memory" doc:"Memory on each node."`
	Srun        []string           `key:"srun" doc:"Any other options of srun."`
}

type ready struct {
	HTTP    string        `key:"http" aka:"url" doc:"A URL that answers with success."`
	TCP     string        `key:"tcp" aka:"port" doc:"A host:port, or a port on localhost, that accepts connections."`
	File    string        `key:"file" doc:"A file that exists."`
	Timeout time.Duration `key:"timeout" default:"10m" doc:"How long to wait."`
}

type axis struct {
	Values []axisValue `form:""`
	Source *struct {
		Range      string   `key:"range" doc:"Whole numbers, both ends included: 0-9, 0-100:10 for every tenth, 000-127 with zeros in front, or 1,5,8-9."`
		Files      string   `key:"files" aka:"glob" doc:"A glob relative to workdir, listed at submit. It may have ** and {a,b}."`
		Chunks     int      `key:"chunks" min:"1" doc:"The number of points to share the files among. Default: one point for each file."`
		Uniform    []string `key:"uniform" doc:"With sample: any number between these two."`
		LogUniform []string `key:"logUniform" doc:"With sample: the same, with each power of ten as likely as another."`
	} `form:""`
}

type axisValue struct {
	Text     string               `form:""`
	Together yamlfile.Map[string] `form:""`
}

type sample struct {
	Count int `key:"count" min:"1" max:"100000" aka:"n,points,size,trials" doc:"The number of points, all different. Required."`
	Seed  int `key:"seed" default:"0" doc:"The same seed always gives the same points."`
}

type container struct {
	Image   string   `key:"image" doc:"The image. Required."`
	Runtime string   `key:"runtime" enum:"apptainer,pyxis" default:"apptainer" doc:"What runs it."`
	Mounts  []string `key:"mounts" aka:"binds,bind,volumes" doc:"More folders to see inside: PATH, or OUTSIDE:INSIDE."`
	Args    []string `key:"args" doc:"More options for the runtime."`
}

type snapshot struct {
	On      bool `form:""`
	Options *struct {
		MaxSize byteSize `key:"maxSize" type:"size" default:"1G" doc:"Refuse to copy more than this."`
	} `form:""`
}

// words is a list, or one text for it.
type words struct {
	One  string   `form:""`
	Many []string `form:""`
}

func (w words) list() []string {
	if w.One != "" {
		return []string{w.One}
	}
	return w.Many
}

// Schema returns the JSON Schema of job.yaml.
func Schema() map[string]any { return yamlfile.Schema[document]("dispatch job file") }
