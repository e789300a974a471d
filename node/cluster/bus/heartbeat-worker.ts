/** The worker thread of tls-heartbeat-sender.ts. It sends only what the main thread posts, so a hang stops it too. */
import { connect, createSecureContext } from 'node:tls';
import { parentPort, workerData } from 'node:worker_threads';
import { systemPlatform } from '../../platform/system/platform.ts';
import { PEER_VERIFICATION } from '../../protocol/peer-verification.ts';
import { Bus } from './bus.ts';
import type { HeartbeatRequest, HeartbeatWorkerOptions } from './tls-heartbeat-sender.ts';

/** A peer that is itself busy cannot complete a handshake. The next heartbeat reconnects. */
const HANDSHAKE_TIMEOUT_MS = 5000;

const { secret, processId, localAddress, context }: HeartbeatWorkerOptions = workerData;
const secureContext = createSecureContext(context);
let nodeId = '';

function ignoreEvent(): void {}

const bus = new Bus({
  platform: systemPlatform,
  secret,
  // This bus accepts no links, and connects only to members, which require no password from this node.
  access: { getPasswords: () => ({ isRequired: false, hashes: [] }), isMember: () => false },
  myProcessId: processId,
  // The main thread's links to the same peers report the same errors.
  log: { warn: ignoreEvent, debug: ignoreEvent },
  events: {
    onMessage: () => 'drop',
    onPayload: ignoreEvent,
    onLinkLost: ignoreEvent,
    onDisconnected: ignoreEvent,
    onConnectionRefused: ignoreEvent,
  },
  getMyId: () => nodeId,
  getNodeTimeoutMs: () => HANDSHAKE_TIMEOUT_MS,
  connect: (host, port) => connect({ host, port, secureContext, ...{ localAddress }, ...PEER_VERIFICATION }),
});

parentPort?.on('message', ({ myId, peers, message }: HeartbeatRequest) => {
  if (myId !== nodeId) bus.close();
  nodeId = myId;
  for (const { id, address } of peers) bus.send(id, address, message);
});
