/** One proxy of the embedded Toxiproxy: a listener, its connections and its toxics. */
import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Server, type Socket } from 'node:net';
import { formatHostPort } from '../../../node/protocol/addresses.ts';
import { Flow } from './flow.ts';
import type { Stream, Toxic } from './toxic.ts';

export interface ProxySettings {
  readonly name: string;
  readonly listen: string;
  readonly upstream: string;
  readonly enabled: boolean;
}

export function splitAddress(address: string): { host: string; port: number } {
  const colonIndex = address.lastIndexOf(':');
  return {
    host: address.slice(0, colonIndex).replace(/^\[(.*)\]$/, '$1'),
    port: Number(address.slice(colonIndex + 1)),
  };
}

export class TcpProxy {
  settings: ProxySettings;
  readonly toxics = new Map<string, Toxic>();
  private readonly connections = new Set<Record<Stream, Flow>>();
  private server: Server | undefined;

  /** The proxy does not listen until `configure` is called. */
  constructor(settings: ProxySettings) {
    this.settings = { ...settings, enabled: false };
  }

  /** Any change closes the open connections. If listening fails, the proxy stays disabled. */
  async configure(settings: ProxySettings): Promise<void> {
    if (settings.enabled && this.server && this.hasAddresses(settings)) return;
    this.close();
    this.settings = { ...settings, enabled: false };
    if (!settings.enabled) return;
    const server = createServer({ noDelay: true }, (socket) => this.accept(socket));
    await once(server.listen(splitAddress(settings.listen)), 'listening');
    const { address, port } = server.address() as AddressInfo;
    this.server = server;
    this.settings = { ...settings, listen: formatHostPort(address, port) };
  }

  hasAddresses({ listen, upstream }: ProxySettings): boolean {
    return listen === this.settings.listen && upstream === this.settings.upstream;
  }

  setToxic(toxic: Toxic): Toxic {
    this.toxics.set(toxic.name, toxic);
    for (const flows of this.connections) flows[toxic.stream].apply(toxic);
    return toxic;
  }

  removeToxic({ name, stream }: Toxic): void {
    this.toxics.delete(name);
    for (const flows of this.connections) flows[stream].remove(name);
  }

  close(): void {
    this.server?.close();
    this.server = undefined;
    for (const { upstream } of this.connections) upstream.destroy();
  }

  toJSON(): object {
    return { ...this.settings, toxics: [...this.toxics.values()] };
  }

  private accept(clientSocket: Socket): void {
    const upstreamSocket = connect({ ...splitAddress(this.settings.upstream), noDelay: true });
    const flows = {
      upstream: new Flow(clientSocket, upstreamSocket),
      downstream: new Flow(upstreamSocket, clientSocket),
    };
    this.connections.add(flows);
    for (const toxic of this.toxics.values()) flows[toxic.stream].apply(toxic);
    for (const socket of [clientSocket, upstreamSocket]) {
      socket.on('close', () => clientSocket.destroyed && upstreamSocket.destroyed && this.connections.delete(flows));
    }
  }
}
