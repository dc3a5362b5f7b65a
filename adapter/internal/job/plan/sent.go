package plan

// Sent is what a laptop adds to a job that is read on a cluster. It is stored in run records, so its fields may only be added to.
type Sent struct {
	Profile *SentProfile `json:"profile,omitempty"`
	// Job is set if the job file is the laptop's.
	Job *SentJob `json:"job,omitempty"`
	// Suffix ends the id of the run that is being submitted, so that the laptop can find that whatever happens.
	Suffix string `json:"-"`
}

// SentProfile is the laptop's profile for the cluster.
type SentProfile struct {
	// Name is empty for the settings at the top of the file.
	Name string `json:"name,omitempty"`
	// File is what messages call Text, which is a config.yaml with no other profile.
	File string `json:"file"`
	Text string `json:"text"`
}

// SentJob says where a job's code has gone.
type SentJob struct {
	// Workdir is as the job file has it.
	Workdir string `json:"workdir"`
	// Project names that folder on the laptop, and Folder stands for it on the cluster. They are empty if no code was sent.
	Project string `json:"project,omitempty"`
	Folder  string `json:"folder,omitempty"`
}

// Project returns the name of the laptop's folder whose code the job runs, or "".
func (s Sent) Project() string {
	if s.Job == nil {
		return ""
	}
	return s.Job.Project
}
