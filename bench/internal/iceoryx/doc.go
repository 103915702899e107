// Package iceoryx measures one client and one server of Eclipse iceoryx 2.0, through
// its C binding. It needs Linux, cc, and Debian's iceoryx and libiceoryx-binding-c-dev.
package iceoryx
