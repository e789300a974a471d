/** The router's defaults, in their own module so that the command line can show them without loading the router. */

export const DEFAULT_PORT = 7379;
export const DEFAULT_MAX_PAUSE_MS = 30_000;
/** `maxOutputMb` exceeds the size of the largest value, 512 MB. */
export const PROXY_DEFAULTS = {
  bind: ['127.0.0.1'],
  protectedMode: true,
  maxClients: 10_000,
  maxOutputMb: 600,
  maxMemoryMb: 4096,
};
