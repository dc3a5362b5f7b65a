// Package laptop has only tests, of commands that go over ssh to a real sshd on the lab's login node.
package laptop
