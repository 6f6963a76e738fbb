/* sbx throws no exception and cancels no thread, and a stripped program is not for debugging. */
SECTIONS { /DISCARD/ : { *(.eh_frame .gcc_except_table .gcc_except_table.*) } } INSERT BEFORE .text;
