/** The servers that the benchmark can measure. */
export const SERVER_NAMES = ['slotkeep', 'valkey', 'redis'] as const;
export type ServerName = (typeof SERVER_NAMES)[number];
