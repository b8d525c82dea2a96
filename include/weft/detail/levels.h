/* Log levels, with LTTng's numbers: the lower, the more severe. The macros quote them, so they are
 * plain numbers. */
#ifndef WEFT_DETAIL_LEVELS_H_
#define WEFT_DETAIL_LEVELS_H_

#define WEFT_NO_LEVEL (-1)
#define WEFT_LEVEL_EMERGENCY 0
#define WEFT_LEVEL_ALERT 1
#define WEFT_LEVEL_CRITICAL 2
#define WEFT_LEVEL_ERROR 3
#define WEFT_LEVEL_WARNING 4
#define WEFT_LEVEL_NOTICE 5
#define WEFT_LEVEL_INFO 6
/* 7 to 13 are finer steps of debugging. */
#define WEFT_LEVEL_DEBUG 14

#endif
