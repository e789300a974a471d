/**
 * The connection of a ClusterConnection to one node, with its per-node state: loaded scripts, routing mode and
 * liveness.
 */

import type { Buf } from '../../node/protocol/bytes.ts';
import { performance } from '../../node/protocol/real-timers.ts';
import { Byte } from '../../node/protocol/reply-parser.ts';
import { ROUTING_OPTION, SCRIPT_ERROR_PREFIX } from '../../node/protocol/routing-mode.ts';
import type { Backend } from './backend.ts';
import { encodeResp } from './codec.ts';
import type { RouterError } from './errors.ts';
import { hasServerErrorText } from './rejections.ts';
import { type Outcome, RawRequest, Request, type RetryState } from './request.ts';
import { MAX_SCRIPTS, type ScriptCache } from './script-cache.ts';
import type { ServerNode } from './slot-map.ts';
import { Transport, type TransportListener, type TransportOptions } from './transport.ts';

/** The slot of a request that is addressed to one node. Such a request is never queued or retried. */
export const NO_SLOT = -1;

/** For this long after a node has rejected a probe, the same error in reply to a script needs no further probe. */
const REJECTION_VALIDITY_MS = 1000;

/** `HELLO protover ROUTING`. Version 0.1.0 rejects it. */
class RoutingHello extends Request {
  override slot = NO_SLOT;
  isAccepted = false;

  onReply(buf: Buf, start: number): void {
    this.isAccepted = buf.bytes[start] !== Byte.Error;
  }

  onFail(): void {}
}

interface NodeConnectionOwner {
  readonly options: { onPush?: (buf: Buf, start: number, end: number) => void };
  onNodeReply(connection: NodeConnection, request: Request, buf: Buf, start: number, end: number): void;
  onNodeClose(connection: NodeConnection, error: RouterError): void;
}

export class NodeConnection implements TransportListener<Request> {
  readonly owner: NodeConnectionOwner;
  readonly node: ServerNode;
  readonly transport: Transport<Request>;
  readonly loadedScripts = new Set<string>();
  lastReadCount = -1;
  lastActiveAtMs = 0;
  private readonly routingHello = new RoutingHello();
  private readonly isRouter: boolean;
  private lastRejection = { error: '', atMs: 0 };

  constructor(owner: NodeConnectionOwner, node: ServerNode, options: TransportOptions, backend: Backend) {
    this.owner = owner;
    this.node = node;
    this.transport = new Transport(node.endpoint, options, this);
    this.isRouter = backend.kind === 'router';
    if (!backend.isSlotkeep) return;
    const hello = encodeUnshared(['HELLO', String(options.protocol ?? 2), ROUTING_OPTION]);
    this.transport.add(this.routingHello, hello, 0, hello.size);
  }

  /**
   * Returns the error that a script returned or raised, or undefined if `error` may be the server's rejection of the
   * command.
   */
  parseScriptError(error: string): string | undefined {
    if (this.routingHello.isAccepted) {
      return error.startsWith(SCRIPT_ERROR_PREFIX) ? error.slice(SCRIPT_ERROR_PREFIX.length) : undefined;
    }
    return this.isRouter || hasServerErrorText(error) ? undefined : error;
  }

  /** Returns true if `error`, in reply to a script, is known to come from the server. */
  isCertainRejection(error: string): boolean {
    const { routingHello, lastRejection } = this;
    if (routingHello.isAccepted) return true;
    return error === lastRejection.error && performance.now() - lastRejection.atMs < REJECTION_VALIDITY_MS;
  }

  recordRejection(error: string): void {
    this.lastRejection = { error, atMs: performance.now() };
  }

  onReady(): void {
    this.node.markConnected();
  }

  onReply(request: Request, buf: Buf, start: number, end: number): void {
    this.owner.onNodeReply(this, request, buf, start, end);
  }

  onPush(buf: Buf, start: number, end: number): void {
    this.owner.options.onPush?.(buf, start, end);
  }

  onClose(error: RouterError): void {
    this.owner.onNodeClose(this, error);
  }

  /** Sends a command and discards its reply. */
  sendIgnoringReply(...argv: (string | Buffer)[]): void {
    void this.request(encodeUnshared(argv));
  }

  /** Sends a command on this connection, without redirects or retries. */
  request(bytes: Buf): Promise<Outcome> {
    const request = new RawRequest();
    request.slot = NO_SLOT;
    this.transport.add(request, bytes, 0, bytes.size);
    return request.outcome;
  }

  /**
   * Sends the commands that must directly precede a request. Scripts are loaded first, because a retry after NOSCRIPT
   * would reorder commands.
   */
  sendPreamble({ scripts, askNode, prefix }: RetryState, cache: ScriptCache): void {
    for (const sha of scripts) {
      const source = this.loadedScripts.has(sha) ? undefined : cache.get(sha);
      if (source === undefined) continue;
      if (this.loadedScripts.size >= MAX_SCRIPTS) this.loadedScripts.clear();
      this.loadedScripts.add(sha);
      this.sendIgnoringReply('SCRIPT', 'LOAD', source);
    }
    if (prefix !== undefined) this.sendIgnoringReply(...prefix);
    if (askNode !== undefined) this.sendIgnoringReply('ASKING');
  }
}

/** Avoids `encodeCommand`, whose shared buffer may contain the request that this command precedes. */
function encodeUnshared(argv: readonly (string | Buffer)[]): Buf {
  return encodeResp((writer) => {
    writer.array(argv.length);
    for (const argument of argv) writer.bulkText(argument.toString('latin1'));
  });
}
