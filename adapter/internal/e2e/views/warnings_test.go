package views

import (
	"testing"

	"dispatch-slurm/testdata/cluster"
)

func TestNodesOfAnotherArchitectureAreNamed(t *testing.T) {
	u := onFake(t, cluster.Options{})
	u.WriteFile("job.yaml", "command: [hostname]")
	u.sees("dispatch doctor && dispatch submit job.yaml --dry-run", 0, "!built for it")
	u.WriteFile("site/scontrol", "#!/bin/bash\nPATH=${PATH#*:} scontrol \"$@\" | sed -E 's/^NodeName=node[12] /&Arch=s390x /'\n")
	const onSite = "PATH=$PWD/site:$PATH dispatch "
	u.sees(onSite+"doctor", 0, "warning  cpu", "node[1-2]: s390x")
	u.sees(onSite+"submit job.yaml --dry-run", 0, "warning: node1 is s390x")
	u.sees(onSite+"submit job.yaml --dry-run --set resources.nodelist=node3", 0, "!s390x")
}
