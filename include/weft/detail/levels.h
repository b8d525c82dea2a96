/* Log levels, with LTTng's numbers: the lower, the more severe. */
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

/* What follows a site's text. Only a number from 0 to 14, or a macro for one, compiles. */
#define WEFT_LEVEL_TEXT_(number) WEFT_LEVEL_TEXT_##number
#define WEFT_LEVEL_TEXT_0 " \037!0;"
#define WEFT_LEVEL_TEXT_1 " \037!1;"
#define WEFT_LEVEL_TEXT_2 " \037!2;"
#define WEFT_LEVEL_TEXT_3 " \037!3;"
#define WEFT_LEVEL_TEXT_4 " \037!4;"
#define WEFT_LEVEL_TEXT_5 " \037!5;"
#define WEFT_LEVEL_TEXT_6 " \037!6;"
#define WEFT_LEVEL_TEXT_7 " \037!7;"
#define WEFT_LEVEL_TEXT_8 " \037!8;"
#define WEFT_LEVEL_TEXT_9 " \037!9;"
#define WEFT_LEVEL_TEXT_10 " \037!10;"
#define WEFT_LEVEL_TEXT_11 " \037!11;"
#define WEFT_LEVEL_TEXT_12 " \037!12;"
#define WEFT_LEVEL_TEXT_13 " \037!13;"
#define WEFT_LEVEL_TEXT_14 " \037!14;"
#define WEFT_AT_(level) WEFT_LEVEL_TEXT_(level)

#endif
