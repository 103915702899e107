package outfile

import (
	"os"

	"golang.org/x/sys/unix"
)

// imitate gives draft the owner and mode of old. It reports false if it cannot,
// or if a rename would still change who sees the file: through another hard
// link, or an access control list.
func imitate(draft, old *os.File) bool {
	var stat unix.Stat_t
	return unix.Fstat(int(old.Fd()), &stat) == nil && stat.Nlink == 1 && !hasACL(old) && !hasACL(draft) &&
		draft.Chown(int(stat.Uid), int(stat.Gid)) == nil && unix.Fchmod(int(draft.Fd()), stat.Mode&^unix.S_IFMT) == nil
}

func hasACL(file *os.File) bool {
	_, err := unix.Fgetxattr(int(file.Fd()), "system.posix_acl_access", nil)
	return err == nil
}
