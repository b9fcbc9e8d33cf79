/* Starts the code of each object file on a page of its own. A function's place within its page
   changes the speed of branchy code by several percent, and would otherwise move with every change
   to another file. */
SECTIONS {
  .text.files : SUBALIGN(4096) { *.cc.o(.text) }
} INSERT BEFORE .text;
