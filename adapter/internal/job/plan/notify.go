package plan

// Notify says whom to tell of what. It belongs to the run, and is in no script, since Slurm keeps and shows those.
// It is stored in run records, so its fields may only be added to.
type Notify struct {
	Events []string `json:"events"`
	// Argv or Bash is the command, which runs in Workdir.
	Argv    []string `json:"argv,omitempty"`
	Bash    string   `json:"bash,omitempty"`
	Workdir string   `json:"workdir"`
	// URL is a secret, and so is left out of JSON.
	URL  string `json:"-"`
	Mail string `json:"mail,omitempty"`
	// Vars are what the placeholders in the command and the URL stand for, {{run}} and {{env.NAME}} apart.
	Vars map[string]string `json:"vars,omitempty"`
}
