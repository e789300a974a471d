/** The limits of a ScoredList: its offsets have 31 bits, and its buffer grows by doubling. */
export const MAX_RESULT_BYTES = 2 ** 30;
export const MAX_RESULT_MEMBERS = 2 ** 26;
