// Package steering tests update, restart, pause and resume on whole runs.
package steering
