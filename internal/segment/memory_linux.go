package segment

import (
	"fmt"
	"os"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// checkMemory refuses more bytes than there could be without killing a process.
// Its bounds are generous, and one that it cannot read is no bound.
func checkMemory(wanted int64) error {
	info := readMeminfo()
	if info["MemTotal"] == 0 {
		return nil
	}
	// The anon lists hold tmpfs too. Their pages can only move to swap, where
	// those that are SwapCached have a place already.
	swap := info["SwapFree"] + info["SwapCached"]
	taken := info["Active(anon)"] + info["Inactive(anon)"] + info["Unevictable"]
	if left := info["MemTotal"] + swap - taken; wanted > left {
		return fmt.Errorf("the machine has at most %d bytes of memory and swap left: %w", left, unix.ENOMEM)
	}
	for group := ownCgroup(); group != ""; group = parentCgroup(group) {
		file := path.Join("/sys/fs/cgroup", group, "memory.max")
		if limit, known := readNumber(file); known && wanted-swap > limit {
			return fmt.Errorf("%s allows %d bytes: %w", file, limit, unix.ENOMEM)
		}
	}
	return nil
}

// readMeminfo returns the machine's figures by name, in bytes.
func readMeminfo() map[string]int64 {
	text, _ := os.ReadFile("/proc/meminfo")
	info := map[string]int64{}
	for line := range strings.Lines(string(text)) {
		name, figure, _ := strings.Cut(line, ":")
		if kib, err := strconv.ParseInt(strings.Trim(figure, " kB\n"), 10, 64); err == nil {
			info[name] = kib << 10
		}
	}
	return info
}

// ownCgroup returns this process's path in cgroup v2, or "" if it has none within
// its namespace.
func ownCgroup() string {
	text, _ := os.ReadFile("/proc/self/cgroup")
	for line := range strings.Lines(string(text)) {
		if group, ok := strings.CutPrefix(line, "0::"); ok && !strings.HasPrefix(group, "/..") {
			return strings.TrimSuffix(group, "\n")
		}
	}
	return ""
}

func parentCgroup(group string) string {
	if group == "/" {
		return ""
	}
	return path.Dir(group)
}
