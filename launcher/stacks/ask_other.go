//go:build !linux

package stacks

func ask(int) ([]dump, int) { return nil, 0 }
