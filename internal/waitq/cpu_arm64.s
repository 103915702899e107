#include "textflag.h"

TEXT ·fetch(SB), NOSPLIT, $0-16
	MOVD address+0(FP), R0
	MOVD n+8(FP), R1

next:
	PRFM (R0), PLDL1KEEP
	ADD  $64, R0
	SUB  $1, R1
	CBNZ R1, next
	RET

TEXT ·relax(SB), NOSPLIT, $0-0
	YIELD
	RET
