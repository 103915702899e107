#include "textflag.h"

TEXT ·fetch(SB), NOSPLIT, $0-16
	MOVQ address+0(FP), AX
	MOVQ n+8(FP), CX

next:
	PREFETCHT0 (AX)
	ADDQ       $64, AX
	DECQ       CX
	JNZ        next
	RET

TEXT ·relax(SB), NOSPLIT, $0-0
	PAUSE
	RET
