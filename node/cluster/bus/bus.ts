/** The cluster bus of one node: accepts links, opens them on demand, and closes idle ones. */
import type { Logger } from 'pino';
import type { Socket } from '../../platform/network.ts';
import type { Platform } from '../../platform/platform.ts';
import type { Message } from '../protocol/messages.ts';
import type { Admission, ProcessId } from '../protocol/process-registry.ts';
import type { BusAddress } from '../protocol/step.ts';
import type { NodeId } from '../protocol/topology/records.ts';
import { BusProtocolError, type Frame, FrameKind } from './frames.ts';
import {
  ClusterLink,
  encodeMessage,
  type LinkAccess,
  type LinkEvents,
  MAX_PAYLOAD_BYTES,
  WrongNodeError,
} from './link.ts';

const MIN_IDLE_TIMEOUT_MS = 60_000;
const MIN_HANDSHAKE_TIMEOUT_MS = 1000;
/** Limits the rate of warnings, since a misconfigured peer reconnects several times a second. */
const WARNING_INTERVAL_MS = 10_000;

export interface BusEvents {
  /** `localHost` is the local address of the socket that received the message. */
  onMessage(from: NodeId, processId: ProcessId, message: Message, localHost: string | undefined): Admission;
  onPayload(from: NodeId, payload: Buffer): void;
  onLinkLost(id: NodeId): void;
  /** The last link with the process `processId` has closed. */
  onDisconnected(id: NodeId, processId: ProcessId): void;
  /** Node `id` is not at its address: the connection was refused, or another node accepted it. */
  onConnectionRefused(id: NodeId): void;
}

export interface BusOptions {
  readonly platform: Platform;
  readonly secret: string;
  readonly access: LinkAccess;
  readonly myProcessId: ProcessId;
  readonly log: Pick<Logger, 'warn' | 'debug'>;
  readonly events: BusEvents;
  getMyId(): NodeId;
  getNodeTimeoutMs(): number;
  connect(host: string, port: number): Socket;
}

export class Bus implements LinkEvents {
  readonly links = new Set<ClusterLink>();
  readonly stats = { messagesSent: 0, messagesReceived: 0 };
  private readonly options: BusOptions;
  /** Keyed by node id, or by address for a MEET. */
  private readonly outboundLinks = new Map<string, ClusterLink>();
  private readonly replyLinks = new Map<NodeId, ClusterLink>();
  private nextWarningAtMs = 0;

  constructor(options: BusOptions) {
    this.options = options;
  }

  accept(socket: Socket): void {
    this.addLink(socket, 'from', `${socket.remoteAddress}:${socket.remotePort}`, undefined);
  }

  /** Sends `message` to node `id`, or if `id` is undefined, to any node that listens at `address`. */
  send(id: NodeId | undefined, address: BusAddress, message: Message): void {
    this.transmit(this.getOutboundLink(id, address), encodeMessage(message));
  }

  reply(id: NodeId, message: Message): void {
    const link = this.replyLinks.get(id);
    if (link) this.transmit(link, encodeMessage(message));
  }

  /** Returns the ids of the nodes that have an open link with this one. */
  getPeerIds(): Set<NodeId> {
    return new Set(this.links.values().flatMap(({ isOpen, peerId }) => (isOpen && peerId ? [peerId] : [])));
  }

  /** Sends while the event loop is blocked. Drops `message` unless a link to `id` is already open. */
  sendImmediately(id: NodeId, message: Message): void {
    const frame = encodeMessage(message);
    if (this.links.values().some((link) => link.peerId === id && link.sendImmediately(frame)))
      this.stats.messagesSent++;
  }

  /** Payloads for one node arrive in order and at most once. Those in transit are lost if the link closes. */
  sendPayload(id: NodeId, address: BusAddress, payload: Buffer): void {
    if (payload.length > MAX_PAYLOAD_BYTES) throw new RangeError(`The bus carries at most ${MAX_PAYLOAD_BYTES} bytes`);
    this.transmit(this.getOutboundLink(id, address), { kind: FrameKind.Payload, body: payload });
  }

  /** Closes the outbound link to `id` without reporting it as lost. */
  disconnect(id: string): void {
    const link = this.outboundLinks.get(id);
    if (!link) return;
    this.removeLink(link);
    link.close();
  }

  close(): void {
    for (const link of this.links) {
      this.removeLink(link);
      link.close();
    }
  }

  onMessage(link: ClusterLink, from: NodeId, message: Message): void {
    this.stats.messagesReceived++;
    const admission = this.options.events.onMessage(from, link.peerProcessId, message, link.socket.localAddress);
    // A `busy` message may come on a link of heartbeat-worker.ts, which reads no replies.
    if (admission === 'accept' && message.type !== 'busy') this.replyLinks.set(from, link);
    if (admission !== 'refuse') return;
    this.transmit(link, encodeMessage({ type: 'duplicate' }));
    this.warn(`Refused a second process under node id ${from}, on the bus link ${link.direction} ${link.peerName}`);
  }

  onPayload(from: NodeId, payload: Buffer): void {
    this.stats.messagesReceived++;
    this.options.events.onPayload(from, payload);
  }

  onClose(link: ClusterLink, error: NodeJS.ErrnoException | undefined): void {
    if (!this.links.has(link)) return;
    this.removeLink(link);
    if (error) this.logLinkError(link, error);
    const { events } = this.options;
    if (link.direction === 'from' || !link.isAddressed || !link.peerId) return;
    if (error?.code === 'ECONNREFUSED' || error instanceof WrongNodeError) events.onConnectionRefused(link.peerId);
    else events.onLinkLost(link.peerId);
  }

  private transmit(link: ClusterLink, frame: Frame): void {
    this.stats.messagesSent++;
    link.send(frame);
  }

  private getOutboundLink(id: NodeId | undefined, { host, busPort }: BusAddress): ClusterLink {
    const peerName = `${host}:${busPort}`;
    const key = id ?? peerName;
    const existingLink = this.outboundLinks.get(key);
    if (existingLink?.peerName === peerName) return existingLink;

    this.disconnect(key);
    const socket = this.options.connect(host, busPort);
    const link = this.addLink(socket, 'to', peerName, id);
    this.outboundLinks.set(key, link);
    return link;
  }

  private addLink(
    socket: Socket,
    direction: ClusterLink['direction'],
    peerName: string,
    peerId: NodeId | undefined,
  ): ClusterLink {
    const { secret, access, myProcessId } = this.options;
    const myId = this.options.getMyId();
    const nodeTimeoutMs = this.options.getNodeTimeoutMs();
    // The connecting side times out first, because only it knows that no payload is in transit.
    const idleTimeoutMs = Math.max(MIN_IDLE_TIMEOUT_MS, nodeTimeoutMs) * (direction === 'to' ? 1 : 2);
    socket.setNoDelay(true).setTimeout(idleTimeoutMs);
    const handshakeTimeoutMs = Math.max(MIN_HANDSHAKE_TIMEOUT_MS, nodeTimeoutMs);
    const link = new ClusterLink(socket, {
      platform: this.options.platform,
      myId,
      myProcessId,
      secret,
      access,
      direction,
      peerName,
      peerId,
      handshakeTimeoutMs,
      events: this,
    });
    this.links.add(link);
    return link;
  }

  private removeLink(link: ClusterLink): void {
    this.links.delete(link);
    if (link.direction === 'to') this.outboundLinks.delete((link.isAddressed && link.peerId) || link.peerName);
    if (link.peerId && this.replyLinks.get(link.peerId) === link) this.replyLinks.delete(link.peerId);
    const { peerId, peerProcessId } = link;
    if (!peerId || !peerProcessId) return;
    const remainingLink = this.links
      .values()
      .find((other) => other.peerProcessId === peerProcessId && other.peerId === peerId);
    if (!remainingLink) this.options.events.onDisconnected(peerId, peerProcessId);
  }

  private logLinkError(link: ClusterLink, error: Error): void {
    const text = `Closed the bus link ${link.direction} ${link.peerName}: ${error.message}`;
    if (error instanceof BusProtocolError) this.warn(text);
    else this.options.log.debug(text);
  }

  private warn(text: string): void {
    const nowMs = this.options.platform.clock.readMonotonicMs();
    if (nowMs < this.nextWarningAtMs) return this.options.log.debug(text);
    this.nextWarningAtMs = nowMs + WARNING_INTERVAL_MS;
    this.options.log.warn(text);
  }
}
