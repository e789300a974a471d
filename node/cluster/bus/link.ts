/**
 * One TCP connection between two nodes. Both sides send a challenge, then a hello, then messages and payloads.
 * The first frame that is out of order, too large, forged or malformed closes the link.
 *
 * The connecting node's hello has the id of the node that it expects. Ids are learned only by MEET or gossip, so
 * two clusters do not merge when an address is reused by a node of the other one.
 */

// This entry point never loads msgpackr's native addon.
import { Packr } from 'msgpackr/pack';
import { z } from 'zod';
import type { Socket } from '../../platform/network.ts';
import type { Platform, Timer } from '../../platform/platform.ts';
import { MESSAGE_TYPES, type Message, messageSchema } from '../protocol/messages.ts';
import type { ProcessId } from '../protocol/process-registry.ts';
import { idSchema, type NodeId } from '../protocol/topology/records.ts';
import { BusProtocolError, type Frame, FrameKind, type FrameLimits, FrameReader, FrameWriter } from './frames.ts';
import { type BusPasswords, createProofs, verifyProofs } from './password-proof.ts';

const CHALLENGE_BYTES = 16;
const MIB = 1024 * 1024;
/** Enough for a 512 MB value and its channel name. */
export const MAX_PAYLOAD_BYTES = 513 * MIB;
/** A link with more unsent bytes than this is closed. */
const MAX_BACKLOG_BYTES = 256 * MIB;

type Stage = 'challenge' | 'hello' | 'open' | 'closed';

const LIMITS: Record<Stage, FrameLimits> = {
  challenge: { [FrameKind.Challenge]: CHALLENGE_BYTES },
  hello: { [FrameKind.Hello]: 256 },
  open: { [FrameKind.Message]: 4 * MIB, [FrameKind.Payload]: MAX_PAYLOAD_BYTES },
  closed: {},
};

const helloSchema = z.object({
  from: idSchema,
  to: idSchema.nullable(),
  process: z.string().max(40).default(''),
  /** See password-proof.ts. */
  proofs: z.instanceof(Uint8Array).optional(),
});
/** A message of an unknown type, from a later release, parses to undefined. */
const frameBodySchema = z.union([
  messageSchema,
  z.object({ type: z.string().refine((type) => !MESSAGE_TYPES.has(type)) }).transform(() => undefined),
]);
const packr = new Packr({ useRecords: false, mapsAsObjects: true, structuredClone: false });

export function encodeMessage(message: Message): Frame {
  return { kind: FrameKind.Message, body: packr.pack(message) };
}

function decodeBody<T>(schema: z.ZodType<T>, body: Buffer): T {
  try {
    return schema.parse(packr.unpack(body));
  } catch (cause) {
    throw new BusProtocolError('the peer sent a malformed message', { cause });
  }
}

/** One end of the link is not the node that the other end expected. */
export class WrongNodeError extends BusProtocolError {}

export interface LinkEvents {
  onMessage(link: ClusterLink, from: NodeId, message: Message): void;
  onPayload(from: NodeId, payload: Buffer): void;
  onClose(link: ClusterLink, error: Error | undefined): void;
}

/** Used where no `cluster-secret` authenticates the frames. */
export interface LinkAccess {
  getPasswords(): BusPasswords;
  /** Returns true if node `id` is, or was, a member of this cluster. */
  isMember(id: NodeId): boolean;
}

export interface LinkOptions {
  readonly platform: Platform;
  readonly access?: LinkAccess;
  readonly myId: NodeId;
  readonly myProcessId: ProcessId;
  readonly secret: string;
  readonly direction: 'to' | 'from';
  /** The remote `host:port`. */
  readonly peerName: string;
  /** The id of the expected peer. Undefined for a MEET and for an inbound link. */
  readonly peerId?: NodeId;
  readonly handshakeTimeoutMs: number;
  readonly events: LinkEvents;
}

export class ClusterLink {
  readonly socket: Socket;
  readonly direction: 'to' | 'from';
  readonly peerName: string;
  readonly createdAtUnixMs: number;
  peerId: NodeId | undefined;
  peerProcessId: ProcessId = '';
  /** True if the connecting node named the node that it expected. Otherwise the link is for a MEET. */
  isAddressed: boolean;

  private readonly myId: NodeId;
  private readonly myProcessId: ProcessId;
  private readonly events: LinkEvents;
  private readonly access: LinkAccess | undefined;
  private readonly writer: FrameWriter;
  private readonly reader: FrameReader;
  private readonly challenge: Buffer;
  private readonly handshakeTimer: Timer;
  /** The challenge of the connecting node, then that of the accepting one. */
  private challenges = Buffer.alloc(0);
  private peerProofs: Uint8Array = Buffer.alloc(0);
  private stage: Stage = 'challenge';
  private readonly pendingFrames: Frame[] = [];
  private pendingBytes = 0;

  constructor(
    socket: Socket,
    {
      platform,
      myId,
      myProcessId,
      secret,
      direction,
      peerName,
      peerId,
      handshakeTimeoutMs,
      events,
      access,
    }: LinkOptions,
  ) {
    this.socket = socket;
    this.createdAtUnixMs = platform.clock.readWallMs();
    this.challenge = platform.random.nextBytes(CHALLENGE_BYTES);
    this.direction = direction;
    this.peerName = peerName;
    this.peerId = peerId;
    this.isAddressed = peerId !== undefined;
    this.myId = myId;
    this.myProcessId = myProcessId;
    this.events = events;
    this.access = secret === '' ? access : undefined;
    this.writer = new FrameWriter(secret);
    this.reader = new FrameReader(secret);
    this.handshakeTimer = platform.timers.setTimeout(() => this.close(), handshakeTimeoutMs);

    socket.on('data', (chunk: Buffer) => this.receive(chunk));
    socket.on('error', (error) => this.close(error));
    socket.on('close', () => this.close());
    socket.on('timeout', () => this.close());
    socket.write(this.writer.encodeFrame(FrameKind.Challenge, this.challenge));
  }

  get isOpen(): boolean {
    return this.stage === 'open';
  }

  get backlogBytes(): number {
    return this.pendingBytes + this.socket.writableLength;
  }

  send(frame: Frame): void {
    if (this.backlogBytes > MAX_BACKLOG_BYTES) {
      this.close(new BusProtocolError(`the peer has left more than ${MAX_BACKLOG_BYTES / MIB} MB unread`));
    } else if (this.stage === 'open') {
      this.write(frame);
    } else {
      this.pendingFrames.push(frame);
      this.pendingBytes += frame.body.length;
    }
  }

  /**
   * Writes to the kernel synchronously and returns true, unless earlier output is pending.
   * A TLS write completes in the next event loop iteration, so with TLS it succeeds only once per iteration.
   */
  sendImmediately({ kind, body }: Frame): boolean {
    const { socket } = this;
    socket.uncork();
    if (!this.isOpen || this.backlogBytes > 0) return false;
    socket.write(this.writer.encodeFrame(kind, body));
    return true;
  }

  close(error?: Error): void {
    if (this.stage === 'closed') return;
    this.stage = 'closed';
    this.handshakeTimer?.cancel();
    this.socket.destroy();
    this.events.onClose(this, error);
  }

  /** Corks the socket, so that the frames of one event loop iteration are sent in one system call. */
  private write({ kind, body }: Frame): void {
    const { socket } = this;
    if (socket.writableCorked === 0) {
      socket.cork();
      queueMicrotask(() => socket.uncork());
    }
    socket.write(this.writer.encodeFrame(kind, body));
  }

  private receive(chunk: Buffer): void {
    this.reader.feed(chunk);
    try {
      while (this.stage !== 'closed') {
        const frame = this.reader.readFrame(LIMITS[this.stage]);
        if (!frame) return;
        this.handleFrame(frame);
      }
    } catch (error) {
      if (!(error instanceof BusProtocolError)) throw error;
      this.close(error);
    }
  }

  private handleFrame({ kind, body }: Frame): void {
    if (kind === FrameKind.Challenge) return this.handleChallenge(body);
    if (kind === FrameKind.Hello) return this.handleHello(decodeBody(helloSchema, body));
    const from = this.peerId as NodeId;
    this.checkAccess(from);
    if (kind === FrameKind.Payload) return this.events.onPayload(from, body);
    const message = decodeBody(frameBodySchema, body);
    if (message) this.events.onMessage(this, from, message);
  }

  /** Runs for each frame, since passwords and membership change while a link is open. */
  private checkAccess(from: NodeId): void {
    const { access } = this;
    if (!access || this.direction === 'to' || access.isMember(from)) return;
    if (verifyProofs(access.getPasswords(), this.challenges, this.peerProofs)) return;
    throw new BusProtocolError('the peer is not a member, and does not know a password of this node');
  }

  private handleChallenge(peerChallenge: Buffer): void {
    this.writer.rekey(this.direction, this.challenge, peerChallenge);
    this.reader.rekey(this.direction === 'to' ? 'from' : 'to', peerChallenge, this.challenge);
    this.stage = 'hello';
    const isConnecting = this.direction === 'to';
    this.challenges = Buffer.concat(isConnecting ? [this.challenge, peerChallenge] : [peerChallenge, this.challenge]);
    const proofs = isConnecting && this.access && { proofs: createProofs(this.access.getPasswords(), this.challenges) };
    // Not corked: a peer that is about to be rejected must still learn which node it reached.
    this.socket.write(
      this.writer.encodeFrame(
        FrameKind.Hello,
        packr.pack({ from: this.myId, to: this.peerId ?? null, process: this.myProcessId, ...proofs }),
      ),
    );
  }

  private handleHello({ from, to, process, proofs }: z.infer<typeof helloSchema>): void {
    if (to !== null && to !== this.myId) throw new WrongNodeError(`the peer expected node ${to}`);
    if (this.peerId !== undefined && from !== this.peerId)
      throw new WrongNodeError(`the peer is node ${from}, expected ${this.peerId}`);
    this.peerId = from;
    this.peerProcessId = process;
    this.peerProofs = proofs ?? this.peerProofs;
    if (this.direction === 'from') this.isAddressed = to !== null;
    this.stage = 'open';
    this.handshakeTimer?.cancel();
    this.pendingBytes = 0;
    for (const frame of this.pendingFrames.splice(0)) this.write(frame);
  }
}
