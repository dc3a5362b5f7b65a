package worker

import (
	"context"
	"fmt"
	"net"
	"os"
	"slices"
	"time"

	"dispatch-slurm/launcher/internal/gpu"
	"dispatch-slurm/launcher/internal/wire"
	"dispatch-slurm/launcher/link"
	"dispatch-slurm/launcher/usage"
)

// inspect checks the GPUs, and on the head node finds a port.
func (c *Crew) inspect() (wire.Ready, *wire.Problem) {
	c.devices = gpu.Visible(os.LookupEnv, c.host.Whole)
	ready := wire.Ready{CPUs: c.host.CPUs, Devices: c.devices.IDs}
	if problem := c.checkShare(); problem != nil {
		return ready, problem
	}
	monitor, err := gpu.Start(context.Background(), gpu.Options{Devices: c.devices, Health: c.welcome.Health, Restart: c.welcome.Restart})
	if err != nil {
		return ready, c.configProblem(err)
	}
	c.monitor.Store(monitor)
	go func() {
		for finding := range monitor.Findings() {
			if finding.Fault {
				c.report(wire.Up{Problem: c.faultProblem(finding)})
			} else {
				c.report(wire.Up{Note: finding.Message})
			}
		}
	}()
	if fault := monitor.Fault(); fault != nil {
		return ready, c.faultProblem(*fault)
	}
	if ready.Health = monitor.Health(); c.welcome.Head {
		listener, err := net.Listen("tcp", ":0")
		if err != nil {
			return ready, &wire.Problem{Reason: link.WorkerFailed, Code: 1, Message: fmt.Sprintf("cannot find a free port on %s: %v", c.host.Name, err)}
		}
		ready.Port = listener.Addr().(*net.TCPAddr).Port
		listener.Close()
	}
	return ready, nil
}

// checkShare keeps the workers from training, unnoticed, on a part of what the job pays for.
func (c *Crew) checkShare() *wire.Problem {
	if c.host.CheckShare == nil {
		return nil
	}
	warning, err := c.host.CheckShare()
	if err != nil && c.welcome.Restart {
		// An earlier attempt got past this check with the same settings, so another node may do better.
		return c.faultProblem(gpu.Finding{Message: err.Error()})
	}
	if err != nil {
		return c.configProblem(err)
	}
	if warning != "" {
		c.report(wire.Up{Note: warning})
	}
	return nil
}

func (c *Crew) configProblem(err error) *wire.Problem {
	return &wire.Problem{Reason: link.BadConfig, Code: 64, Message: c.host.Name + ": " + err.Error()}
}

func (c *Crew) faultProblem(fault gpu.Finding) *wire.Problem {
	return &wire.Problem{Reason: link.GPUFault, Code: 75, Message: c.host.Name + ": " + fault.Message, SaveFirst: fault.Usable}
}

// record starts to sample the node's usage, if there is a folder for it.
func (c *Crew) record() {
	if c.welcome.Dir != "" {
		c.recorder.Store(usage.Start(usage.Options{
			Dir: c.welcome.Dir, Node: c.host.Name, Processes: usage.DescendantsOf(os.Getpid()), GPUs: c.monitor.Load().Samples,
		}))
	}
}

// checkGPUs asks whether the hardware was behind a failure, here or of a peer, and ends the watch.
func (c *Crew) checkGPUs() {
	monitor := c.monitor.Load()
	if monitor == nil {
		return
	}
	defer monitor.Close()
	if !c.killed.Load() && !slices.ContainsFunc(*c.workers.Load(), func(w *worker) bool { return w.failed.Load() }) {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	if fault := monitor.Check(ctx); fault != nil {
		c.report(wire.Up{Problem: c.faultProblem(*fault)})
	} else if suspicion := monitor.Suspicion(); suspicion != "" {
		c.report(wire.Up{Suspicion: suspicion})
	}
}

// glooInterface returns a default for GLOO_SOCKET_IFNAME where gloo, which binds to the address of the
// node's own name, would offer its peers loopback.
func glooInterface(start wire.Start) []string {
	if start.Job.Nodes == 1 || os.Getenv("GLOO_SOCKET_IFNAME") != "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), 200*time.Millisecond)
	defer cancel()
	name, _ := os.Hostname()
	own, err := (&net.Resolver{PreferGo: true}).LookupIP(ctx, "ip", name)
	master := net.ParseIP(start.Job.Address)
	if err != nil || !own[0].IsLoopback() || master == nil || master.IsLoopback() {
		return nil
	}
	// Connecting a UDP socket chooses a route, and sends nothing.
	probe, err := net.DialUDP("udp", nil, &net.UDPAddr{IP: master, Port: start.Job.Port})
	if err != nil {
		return nil
	}
	defer probe.Close()
	devices, _ := net.Interfaces()
	for _, device := range devices {
		addresses, _ := device.Addrs()
		for _, address := range addresses {
			if network, ok := address.(*net.IPNet); ok && network.IP.Equal(probe.LocalAddr().(*net.UDPAddr).IP) {
				return []string{"GLOO_SOCKET_IFNAME=" + device.Name}
			}
		}
	}
	return nil
}
