//go:build !linux

package segment

import (
	"errors"
	"io/fs"
	"os"
	"time"
)

type closeEvents struct{}

func newKernelAlarm() (alarm, error)             { return alarm{}, errors.ErrUnsupported }
func watchCloses(*os.File) (*closeEvents, error) { return nil, errors.ErrUnsupported }
func (*closeEvents) wait(time.Time) error        { return errors.ErrUnsupported }
func (*closeEvents) close()                      {}

func cpuTime(int) (time.Duration, error) { return 0, errors.ErrUnsupported }

func giveName(*os.File, string) error                      { return errors.ErrUnsupported }
func createNameless(string, fs.FileMode) (*os.File, error) { return nil, errors.ErrUnsupported }
func createAnonymous(int) (*os.File, error)                { return nil, errors.ErrUnsupported }
func openNamed(string) (*os.File, error)                   { return nil, errors.ErrUnsupported }
func openToRead(string) (*os.File, error)                  { return nil, errors.ErrUnsupported }
func openToReadAs(string, string) (*os.File, error)        { return nil, errors.ErrUnsupported }
func deviceOf(fs.FileInfo) uint64                          { return 0 }
func isAnonymous(*os.File) bool                            { return false }
func inodeOf(fs.FileInfo) uint64                           { return 0 }
func mountRoot(dir string) string                          { return dir }
func reopen(*os.File) (*os.File, error)                    { return nil, errors.ErrUnsupported }
func ownership(fs.FileInfo, error) string                  { return "" }
func checkNotPlanted(*os.File, string, fs.FileMode) error  { return errors.ErrUnsupported }
func hasName(*os.File, string) (bool, error)               { return false, errors.ErrUnsupported }

func tryLockBytes(*os.File, lockKind, int64, int64) (bool, error) {
	return false, errors.ErrUnsupported
}
func lockByte(*os.File, lockKind, int64) error                 { return errors.ErrUnsupported }
func findLock(*os.File, lockKind, int64, int64) (int64, error) { return 0, errors.ErrUnsupported }

func reserve(*os.File, int64, int64) error       { return errors.ErrUnsupported }
func mapFile(*os.File, int, int) ([]byte, error) { return nil, errors.ErrUnsupported }
func mapToRead(*os.File, int) ([]byte, error)    { return nil, errors.ErrUnsupported }
func blank([]byte) error                         { return errors.ErrUnsupported }
func unmap([]byte)                               {}
func spareAddressSpace() (int, bool)             { return 0, false }
