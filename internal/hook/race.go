package hook

// This file tells the race detector about synchronisation through mapped
// memory, whose atomics it ignores.
//
// One address stands for all segments, since two attachments map one word at
// two addresses. The detector therefore sees more ordering than there is: it
// may miss a race between users of a segment, but never invents one.
