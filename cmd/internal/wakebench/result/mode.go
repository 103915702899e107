package result

// The library's modes. Any other name is a peer's.
const (
	PerWaiter     = "per-waiter"
	Batched       = "batched"
	DoorbellFutex = "doorbell-futex"
	Doorbell      = "doorbell"
	Auto          = "auto"
	AutoFutex     = "auto-futex"
)

// The backends that can carry a run's wakes.
const (
	ByRing  = "io_uring"
	ByFutex = "futex"
	// ByRuntime means that no wake entered the kernel.
	ByRuntime = "runtime"
)
