/** The network between simulated machines: addresses, listeners, latency, packet loss and partitions. */
import type { ListenOptions, Network, TcpAddress } from '../../../node/platform/network.ts';
import type { SimulatedProcess } from './process.ts';
import type { SeededRandom } from './random.ts';
import { type Route, SimulatedSocket } from './socket.ts';
import { createSystemError } from './system-error.ts';

const MIN_LATENCY_MS = 0.05;
const FIRST_EPHEMERAL_PORT = 32_768;

export interface NetworkConditions {
  /** One way. */
  readonly maxLatencyMs: number;
  /** A lost segment delays its connection until it is retransmitted. */
  readonly lossProbability: number;
  /** The probability that a read returns only a part of the bytes that have arrived. */
  readonly fragmentProbability: number;
  /** How many bytes a connection buffers in each direction before the writer must wait. */
  readonly windowBytes: number;
}

export const FAST_NETWORK: NetworkConditions = {
  maxLatencyMs: 1,
  lossProbability: 0,
  fragmentProbability: 0,
  windowBytes: 256 * 1024,
};

/** Returns true if no packet passes from the address `source` to the address `destination`. */
export type Partition = (source: string, destination: string) => boolean;

export const NO_PARTITION: Partition = () => false;

export class SimulatedNetwork implements Route {
  conditions = FAST_NETWORK;
  partition = NO_PARTITION;
  /** The addresses whose machines have power. Packets to any other address are dropped. */
  readonly poweredAddresses = new Set<string>();
  readonly openSockets = new Set<SimulatedSocket>();
  onWrite: Route['onWrite'] = () => {};
  onBackpressure = (): void => {};
  private readonly random: SeededRandom;
  private readonly listeners = new Map<string, { process: SimulatedProcess; options: ListenOptions }>();
  private nextPort = FIRST_EPHEMERAL_PORT;

  constructor(random: SeededRandom) {
    this.random = random;
  }

  /** Returns the network as `process` sees it, on the machine with `address`. */
  attach(process: SimulatedProcess, address: string): Network {
    this.poweredAddresses.add(address);
    return {
      listen: async (options) => {
        const name = `${address}:${(options.address as TcpAddress).port}`;
        if (!process.isAlive) return new Promise(() => {});
        if (this.listeners.has(name)) throw createSystemError('EADDRINUSE', name);
        const close = () => void (process.resources.delete(resource) && this.listeners.delete(name));
        const resource = { description: `listener on ${name}`, onProcessExit: close };
        process.resources.add(resource);
        this.listeners.set(name, { process, options });
        return { close };
      },
      connect: ({ host, port, reader }) => {
        const socket = new SimulatedSocket(this, process, { host: address, port: this.nextPort++ }, { host, port });
        socket.connect(reader);
        return socket;
      },
    };
  }

  drawLatencyMs(): number {
    return MIN_LATENCY_MS + this.random.nextFraction() * this.conditions.maxLatencyMs;
  }

  drawReadBytes(availableBytes: number): number {
    const isFragmented = this.random.nextBoolean(this.conditions.fragmentProbability);
    return isFragmented ? 1 + this.random.nextInteger(availableBytes) : availableBytes;
  }

  isDelivered(source: string, destination: string): boolean {
    if (!this.poweredAddresses.has(destination)) return false;
    if (source === destination) return true;
    return !this.partition(source, destination) && !this.random.nextBoolean(this.conditions.lossProbability);
  }

  findListener({ host, port }: TcpAddress) {
    return this.listeners.get(`${host}:${port}`);
  }
}
