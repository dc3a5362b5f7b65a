package plan

// Source is all that a job was read from. With it the job can be read again, whatever has become of its files.
// It is stored in run records, so its fields may only be added to.
type Source struct {
	// File is the job file, and Config the file of profiles. Both are absolute.
	File   string `json:"file"`
	Config string `json:"config"`
	// Files holds the content of those two, and of launch files. One that did not exist is null.
	Files map[string][]byte `json:"files"`
	// Listed holds what each of the sweep's globs matched.
	Listed  map[string][]string `json:"listed,omitempty"`
	Profile string              `json:"profile,omitempty"`
	Sets    []string            `json:"sets,omitempty"`
	Sent    Sent                `json:"sent,omitzero"`
	// Args need not be UTF-8.
	Args [][]byte `json:"args,omitempty"`
}

// Arguments returns Args as text.
func (s Source) Arguments() (args []string) {
	for _, arg := range s.Args {
		args = append(args, string(arg))
	}
	return args
}
