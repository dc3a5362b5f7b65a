package event

// Told says that a notification has been sent, was not wanted, or has failed to be. Its sender reports any failure.
type Told struct{}

// MailSet is the outcome of a try at changing the job's MailType.
type MailSet struct {
	Types string
	Err   error
}
