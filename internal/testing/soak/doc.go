// Package soak runs every primitive at once across processes that are
// cancelled, signalled, stopped and killed, and checks that no wake is lost,
// doubled or early. Short-lived visitors come and go, and beside it a small
// service is restarted whole and some processes of one waiter pass a token.
//
// Traffic hides a lost wake, since the next wake covers for it, and so does
// a repair. The soak therefore runs in rounds. At the end of each, every actor
// must finish the operation that it is in, with no new traffic to help it.
package soak
