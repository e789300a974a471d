/** The longest delay of a Node timer. With a longer delay it fires immediately. */
export const MAX_TIMER_MS = 2 ** 31 - 1;
