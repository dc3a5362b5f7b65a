//go:build slurm

package allocation

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"dispatch-slurm/testdata/cluster"
)

// record writes its environment to NAME.NODE.TASK.
const record = `#!/bin/bash
env -0 >"$1.$SLURMD_NODENAME.$SLURM_LOCALID"
`

type site struct {
	*cluster.Cluster
	t *testing.T
}

// run takes a job to its end, and returns its output.
func (s site) run(name string, code int, job string) string {
	s.t.Helper()
	s.WriteFile(name+".yaml", "name: "+name+"\noutput: "+name+".log\nrecovery: {retries: 0, maxJobs: 1}\n"+job)
	if result := s.Run("dispatch", "submit", name+".yaml", "--wait"); result.Code != code {
		s.t.Fatalf("%s: %v\n%s", name, result, s.ReadFile(name+".log"))
	}
	s.AssertClean() // or the next job gets other nodes
	return s.ReadFile(name + ".log")
}

func (s site) variables(file string) map[string]string {
	s.t.Helper()
	env := map[string]string{}
	for entry := range strings.SplitSeq(s.ReadFile(file), "\x00") {
		if name, value, ok := strings.Cut(entry, "="); ok {
			env[name] = value
		}
	}
	if len(env) == 0 {
		s.t.Fatalf("%s was not written", file)
	}
	return env
}

// share says how many GPUs a recorded program saw, and how many CPUs Slurm bound it to.
func (s site) share(file string) string {
	s.t.Helper()
	env := s.variables(file)
	cpus := env["SLURM_CPUS_ON_NODE"]
	var mask uint64
	if _, err := fmt.Sscanf(env["SLURM_CPU_BIND_LIST"], "0x%x", &mask); err == nil {
		cpus = fmt.Sprint(strings.Count(fmt.Sprintf("%b", mask), "1"))
	}
	gpus := strings.FieldsFunc(env["CUDA_VISIBLE_DEVICES"], func(r rune) bool { return r == ',' })
	return fmt.Sprintf("%d GPUs, %s CPUs", len(gpus), cpus)
}

func (s site) wantShare(want string, files ...string) {
	s.t.Helper()
	for _, file := range files {
		if got := s.share(file); got != want {
			s.t.Errorf("%s got %s, want %s", file, got, want)
		}
	}
}

func TestProgramsGetTheWholeAllocation(t *testing.T) {
	c := cluster.Strict(t, cluster.Options{Nodes: 2, Conf: []string{"ProctrackType=proctrack/cgroup"}})
	c.WriteFile("record", record)
	c.MustRun("chmod", "+x", "record")
	// These share the cluster, and each needs to be placed on idle nodes.
	for _, test := range []func(site){
		oneNodeWithCoresOnOneSocket, oneGPUWithCoresOnTwoSockets, unevenNodes, variablesAsUnderSrun, shortfalls, shells, noSlurmOnPath,
	} {
		test(site{c, t})
	}
	c.AssertClean()
}

func oneNodeWithCoresOnOneSocket(s site) {
	const resources = "resources: {nodes: 1, cpusPerTask: 8, gpusPerNode: 'a100:4'}\n"
	log := s.run("socket", 0, resources+`
nodeSetup: ./record socket-setup
launch: {train: {command: [./record, socket-worker]}}
steps:
  - parallel:
      - {name: a, command: [./record, socket-a]}
      - {name: b, command: [./record, socket-b]}
  - {name: train, command: [launch, train]}`)
	s.wantShare("4 GPUs, 8 CPUs", "socket-setup.node1.0", "socket-a.node1.0", "socket-b.node1.0", "socket-worker.node1.3")
	if strings.Contains(log, "warning") {
		s.t.Errorf("there was a warning:\n%s", log)
	}
	if rank := s.variables("socket-a.node1.0")["PMI_RANK"]; rank != "0" {
		s.t.Errorf("a step's task has the MPI rank %q", rank)
	}
}

func oneGPUWithCoresOnTwoSockets(s site) {
	s.run("cores", 0, "resources: {nodes: 1, cpusPerTask: 12, gpusPerNode: 1}\nlaunch: {train: {command: [./record, cores]}}")
	s.wantShare("1 GPUs, 12 CPUs", "cores.node1.0")
	s.run("bound", 0, "resources: {nodes: 2, cpusPerTask: 4}\nlaunch: {train: {command: [./record, bound], srun: [--cpu-bind=cores]}}")
	s.wantShare("0 GPUs, 4 CPUs", "bound.node1.0", "bound.node2.0")
}

func unevenNodes(s site) {
	s.WriteFile("launch.yaml", "train: {command: [./record, uneven]}")
	s.MustRun("sbatch", "--wait", "-N2", "-n3", "-c2", "--gpus-per-task=a100:1", "--wrap=launch train")
	s.wantShare("2 GPUs, 4 CPUs", "uneven.node1.1")
	s.wantShare("1 GPUs, 2 CPUs", "uneven.node2.0")
}

// particular begin the variables whose values belong to one step or process.
var particular = []string{
	"SLURM_STEP_ID", "SLURM_STEPID", "SLURM_TASK_PID", "SLURM_SRUN_COMM_PORT", "SLURM_STEP_LAUNCHER_PORT", "SLURM_CPU_BIND",
	"SLURM_STEP_RESV_PORTS", "DISPATCH_SUPERVISOR", "SHLVL", "_",
}

func variablesAsUnderSrun(s site) {
	s.run("same", 0, `
resources: {nodes: 2, ntasksPerNode: 2, cpusPerTask: 2, gpusPerNode: 'a100:2', mem: 1G}
setup: export SLURM_OF_MY_OWN=1
launch: {train: {command: [./record, same-worker]}}
command: srun --mpi=none ./record same-srun; launch train`)
	for _, task := range []string{"node1.0", "node2.1"} {
		want, got := s.variables("same-srun."+task), s.variables("same-worker."+task)
		for name := range got {
			_, underSrun := want[name]
			if !underSrun && !strings.HasPrefix(name, "SLURM_") && !strings.HasPrefix(name, "PMI") {
				delete(got, name) // the launcher's own
			}
		}
		for _, env := range []map[string]string{want, got} {
			for name := range env {
				if slices.ContainsFunc(particular, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) {
					delete(env, name)
				}
			}
		}
		// The launcher turns this off, on releases that lack it too.
		want["SLURM_OOM_KILL_STEP"] = "0"
		if diff := cmp.Diff(want, got); diff != "" {
			s.t.Errorf("%s (-srun +worker):\n%s", task, diff)
		}
	}
}

func shortfalls(s site) {
	s.WriteFile("hide", "#!/bin/sh\necho export CUDA_VISIBLE_DEVICES=0\n")
	s.MustRun("chmod", "+x", "hide")
	const resources = "resources: {nodes: 1, cpusPerTask: 4, gpusPerNode: 'a100:2'}\n"
	prolog := "srun: [--task-prolog=" + s.Path("hide") + "]"
	for _, tt := range []struct {
		name, job string
		code      int
		want      string
	}{
		{"hidden", "launch: {train: {command: [echo, trained], " + prolog + "}}", 64, "node1: the step got 1 of the 2 GPUs"},
		{"fewer", "launch: {train: {command: [echo, trained], srun: ['--gpus-per-node=a100:1']}}", 0, "trained"},
		{"step", "steps: [{name: a, command: [echo], " + prolog + "}]", 0, "warning: node1: the step got 1 of the 2 GPUs"},
		{"hint", "launch: {train: {command: [echo], srun: ['--cpu-bind=map_cpu:0']}}", 0, "warning: the step may use only 1 of"},
	} {
		if log := s.run(tt.name, tt.code, resources+tt.job); !strings.Contains(log, tt.want) {
			s.t.Errorf("%s.log lacks %q:\n%s", tt.name, tt.want, log)
		}
	}
}

func shells(s site) {
	s.WriteFile("shell.yaml", `
resources: {nodes: 1, cpusPerTask: 8, gpusPerNode: 'a100:4'}
command: echo up >shell.up; until [ -e shell.go ]; do sleep 0.1; done`)
	s.MustRun("dispatch", "shell", "shell.yaml", "--", "./record", "fresh")
	run := s.MustRun("dispatch", "submit", "shell.yaml")
	s.WaitForText("shell.up", "up")
	node := s.MustRun("dispatch", "shell", run, "--", "sh", "-c", "./record beside; echo $SLURMD_NODENAME")
	s.WriteFile("shell.go", "")
	s.MustRun("dispatch", "wait", run)
	s.wantShare("4 GPUs, 8 CPUs", "fresh.node1.0", "beside."+node+".0")
}

func noSlurmOnPath(s site) {
	s.run("purged", 0, `
resources: {nodes: 2, gpusPerNode: 1}
setup: mkdir -p few; ln -sf /bin/bash /usr/bin/env few; export PATH=$PWD/few; unset SLURM_CONF
nodeSetup: ./record purged-setup
launch: {train: {command: [./record, purged-worker]}}
steps: [{name: a, nodes: 2, command: [./record, purged-step]}, {name: train, command: [launch, train]}]`)
	s.wantShare("1 GPUs, 1 CPUs", "purged-setup.node2.0", "purged-step.node2.0", "purged-worker.node2.0")
}
