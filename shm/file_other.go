//go:build !linux

package shm

import (
	"errors"
	"os"
)

func createNamed(string, Config) (*os.File, error)        { return nil, errors.ErrUnsupported }
func createAnonymous(int) (*os.File, error)               { return nil, errors.ErrUnsupported }
func openNamed(string) (*os.File, error)                  { return nil, errors.ErrUnsupported }
func reopen(*os.File) (*os.File, error)                   { return nil, errors.ErrUnsupported }
func reserve(*os.File, int64) error                       { return errors.ErrUnsupported }
func unlinkIfSame(*os.File, string) error                 { return errors.ErrUnsupported }
func tryLockByte(*os.File, int64) (bool, error)           { return false, errors.ErrUnsupported }
func tryShareBytes(*os.File, int64, int64) (int64, error) { return 0, errors.ErrUnsupported }
func lockName(*os.File) (func(), error)                   { return nil, errors.ErrUnsupported }
func byteIsUnlocked(*os.File, int64) bool                 { return false }
func mapFile(*os.File, int) ([]byte, error)               { return nil, errors.ErrUnsupported }
func blank([]byte) error                                  { return errors.ErrUnsupported }
func unmap([]byte)                                        {}
