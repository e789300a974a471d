/** Network address constants and helpers that nodes and tools share. */

export const MAX_PORT = 65_535;
/** The default `cluster-port` is the client port plus this offset. */
export const BUS_PORT_OFFSET = 10_000;

export function isLoopback(host: string): boolean {
  return host === '::1' || host === 'localhost' || /^(::ffff:)?127(\.\d+){3}$/.test(host);
}

export function formatHostPort(host: string, port: number | undefined): string {
  return host.includes(':') ? `[${host}]:${port}` : `${host}:${port}`;
}
