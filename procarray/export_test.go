package procarray

// Ending is the item of the array's group.
type Ending = ending
