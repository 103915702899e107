//go:build linux

package wakebench

import (
	"errors"
	"os"
)

// CreateUnnamed creates a file in dir and removes its name, so that it vanishes
// however the process ends.
func CreateUnnamed(dir string) (*os.File, error) {
	file, err := os.CreateTemp(dir, "wakebench-*")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}
