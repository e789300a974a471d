/** Cluster nodes in this process, on real loopback sockets. */
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import * as fc from 'fast-check';
import { pack } from 'msgpackr/pack';
import { expect, onTestFinished, test } from 'vitest';
import { getBoundHost, getBusBindAddresses } from '../../../../node/cluster/bus/addresses.ts';
import { BusProtocolError, FrameKind, FrameReader, FrameWriter } from '../../../../node/cluster/bus/frames.ts';
import { createClusterData } from '../../../../node/cluster/cluster-data.ts';
import { ClusterNode } from '../../../../node/cluster/cluster-node.ts';
import { openNode } from '../../../support/in-process-node.ts';
import { waitUntil } from '../../../support/index.ts';

const LOOPBACK = '127.0.0.1';
const FOREIGN_ID = 'ab'.repeat(20);

async function startNode({ secret = 'sesame', host = LOOPBACK, busPort = 0 } = {}) {
  const listener = createServer().listen(busPort, LOOPBACK);
  await once(listener, 'listening');
  const address = { host, hostname: '', port: 1, busPort: (listener.address() as AddressInfo).port };
  const warnings: string[] = [];
  const payloads: Buffer[] = [];
  const server = await openNode();
  const node = await ClusterNode.open({
    platform: server.platform,
    setProgressListener() {},
    data: createClusterData(server, server),
    replication: server.replication,
    commitTracker: server.commitTracker,
    createMigrations: () => ({ pauses: undefined, step: () => Number.POSITIVE_INFINITY }),
    connect: (peerHost, port) => connect(port, peerHost),
    statePath: 'nodes.conf',
    secret,
    getPasswords: () => ({ isRequired: false, hashes: [] }),
    log: { warn: (text: unknown) => void warnings.push(String(text)), info() {}, debug() {} },
    storage: server.storage,
    onFatal: (reason) => expect.fail(reason),
    settings: {
      profile: { address, name: '', zone: '', release: '1.0.0' },
      minReplicas: 0,
      maxClockSkewMs: 0,
      nodeTimeoutMs: 2000,
      waitsForReplicas: true,
      mayFailOver: true,
      replicatesOverTls: false,
      requireFullCoverage: false,
      allowReadsWhenDown: false,
      allowShardChannelsWhenDown: true,
      endpointType: 'ip',
    },
  });
  node.events.on('payload', (_, payload) => payloads.push(payload));
  listener.on('connection', (socket) => node.bus.accept(socket));
  node.start();
  const stop = () => {
    listener.close();
    return node.stop();
  };
  onTestFinished(stop);
  return { node, view: node.view, address: { ...address, host: LOOPBACK }, warnings, payloads, stop };
}

type Peer = Awaited<ReturnType<typeof startNode>>;

async function meetAll(...peers: Peer[]): Promise<void> {
  for (const { node } of peers.slice(1))
    await node.applyInput((stateMachine) => stateMachine.meet(peers[0].address, node.readNowMs()));
  await waitUntil(() =>
    peers.every(({ view }) => view.nodes.size === peers.length && view.digest === peers[0].view.digest),
  );
}

function connectToBus({ address }: Peer): Socket {
  return connect(address.busPort, LOOPBACK).on('error', () => {});
}

function waitForClose(socket: Socket): Promise<unknown> {
  return new Promise((resolve) => socket.resume().on('close', resolve));
}

/** Performs the link handshake manually. The test writes the frames that follow. */
async function performHandshake(peer: Peer) {
  const socket = connectToBus(peer);
  const [writer, reader, challenge] = [new FrameWriter('sesame'), new FrameReader('sesame'), randomBytes(16)];
  reader.feed((await once(socket, 'data'))[0]);
  const handshakeFrames = [writer.encodeFrame(FrameKind.Challenge, challenge)];
  writer.rekey('to', challenge, reader.readFrame({ [FrameKind.Challenge]: 16 })?.body as Buffer);
  handshakeFrames.push(writer.encodeFrame(FrameKind.Hello, pack({ from: FOREIGN_ID, to: peer.view.myId })));
  socket.write(Buffer.concat(handshakeFrames));
  return { socket, writer, handshakeFrames };
}

test('payloads reach all nodes, or one shard, complete and in order', async () => {
  const [primary, replica, other] = await Promise.all([startNode(), startNode(), startNode()]);
  await meetAll(primary, replica, other);
  await replica.node.applyInput((stateMachine) => stateMachine.joinShard(primary.view.myShard.id));
  await waitUntil(() => primary.view.myShard.replicas.length === 1);
  const large = randomBytes(6_000_000);

  primary.node.broadcast(Buffer.from('shard'), primary.view.myShard.id);
  primary.node.broadcast(large);
  primary.node.broadcast(Buffer.from('all'));

  await waitUntil(() => replica.payloads.length === 3 && other.payloads.length === 2);
  const listPayloadNames = ({ payloads }: Peer) =>
    payloads.map((payload) => (payload.equals(large) ? 'large' : String(payload)));
  expect([primary, replica, other].map(listPayloadNames)).toEqual([[], ['shard', 'large', 'all'], ['large', 'all']]);
});

test('a node may announce a DNS name, or learn its address from its peers', async () => {
  const peers = await Promise.all([startNode({ host: 'localhost' }), startNode({ host: '' })]);
  await meetAll(...peers);

  expect(peers.map(({ view }) => view.myself.address.host)).toEqual(['localhost', LOOPBACK]);
  await waitUntil(() => peers[1].node.stateMachine.getPeerStatus(peers[0].view.myId)?.pongAtMs);
});

test('nodes with different secrets never meet', async () => {
  const [withSecret, withoutSecret] = await Promise.all([startNode(), startNode({ secret: '' })]);
  await withoutSecret.node.applyInput((stateMachine) =>
    stateMachine.meet(withSecret.address, withoutSecret.node.readNowMs()),
  );

  await waitUntil(() => withoutSecret.node.stateMachine.listHandshakes().length === 0);
  expect([withSecret.view.nodes.size, withoutSecret.view.nodes.size]).toEqual([1, 1]);
  expect(withSecret.warnings).toEqual([expect.stringContaining('every node needs the same cluster-secret')]);
  expect(withoutSecret.warnings.at(-1)).toContain('No node replied to the MEET');
});

test('a different node at the address of a member is not mistaken for it', async () => {
  const [remaining, stopped] = await Promise.all([startNode(), startNode()]);
  await meetAll(remaining, stopped);
  await stopped.stop();
  const replacement = await startNode({ busPort: stopped.address.busPort });

  await waitUntil(() => replacement.warnings.length > 0);
  expect(replacement.warnings[0]).toContain(`expected node ${stopped.view.myId}`);
  expect([remaining.view.nodes.size, replacement.view.nodes.size]).toEqual([2, 1]);
  expect(remaining.node.stateMachine.getPeerStatus(stopped.view.myId)?.isSuspected).toBe(true);
});

test.each([
  ['another protocol', '*1\r\n$4\r\nPING\r\n', 'does not use the Slotkeep bus protocol'],
  ['another version', 'SK\x02\x01\0\0\0\x10', 'bus version 2'],
  ['a huge frame', 'SK\x01\x01\x7f\0\0\0', 'the limit is 16'],
  ['a message before the handshake', 'SK\x01\x03\0\0\0\x01', 'unexpected frame of kind 3'],
])('%s closes the link at its header', async (_, bytes, reason) => {
  const peer = await startNode();
  const socket = connectToBus(peer);
  socket.write(bytes, 'latin1');

  await waitForClose(socket);
  expect(peer.warnings).toEqual([expect.stringContaining(reason)]);
});

test('a frame cannot be replayed, on its own link or on another', async () => {
  const peer = await startNode();
  const { socket, writer, handshakeFrames } = await performHandshake(peer);
  const frame = writer.encodeFrame(FrameKind.Payload, Buffer.from('once'));
  socket.write(Buffer.concat([frame, frame]));
  await waitForClose(socket);
  const second = connectToBus(peer);
  second.write(Buffer.concat([...handshakeFrames, frame]));
  await waitForClose(second);

  expect(peer.payloads.map(String)).toEqual(['once']);
});

test('a malformed message closes its link and changes nothing', async () => {
  const peer = await startNode();
  const validRecord = { ...peer.view.myShard, id: FOREIGN_ID };
  const encodeRecordMessage = (record: unknown) =>
    pack({ type: 'records', records: [validRecord, record], hasMore: false });
  const bodies = [
    encodeRecordMessage({ ...validRecord, slots: [{ first: 0, last: 16384, epoch: 0 }] }),
    encodeRecordMessage({ ...validRecord, slots: [{ first: 9, last: 3, epoch: 0 }] }),
    encodeRecordMessage({ ...peer.view.myself, address: { ...peer.address, host: 'two words' } }),
    encodeRecordMessage(validRecord).subarray(0, 50),
    // An array and a map that announce four billion entries, and nesting deeper than the stack.
    Buffer.from('ddffffffff', 'hex'),
    Buffer.from('dfffffffff', 'hex'),
    Buffer.alloc(500_000, 0x91),
    ...(await fc.sample(fc.uint8Array(), { seed: 1, numRuns: 100 })),
    ...(await fc.sample(fc.jsonValue(), { seed: 1, numRuns: 50 })).map(encodeRecordMessage),
  ];
  const { revision } = peer.view;

  for (const body of bodies) {
    const { socket, writer } = await performHandshake(peer);
    socket.write(writer.encodeFrame(FrameKind.Message, body));
    await waitForClose(socket);
  }
  expect(peer.view.revision).toBe(revision);

  const { socket, writer } = await performHandshake(peer);
  socket.write(writer.encodeFrame(FrameKind.Message, encodeRecordMessage(validRecord)));
  await waitUntil(() => peer.view.shards.has(FOREIGN_ID));
  socket.destroy();
});

test('any corruption of a stream of frames is detected before the corrupt frame is delivered', async () => {
  const bodies = ['one', 'two', 'three'];
  const bitFlips = fc.array(fc.tuple(fc.nat(), fc.integer({ min: 1, max: 255 })), { minLength: 1, maxLength: 3 });
  const property = fc.property(bitFlips, (flips) => {
    const [writer, reader] = [new FrameWriter('s'), new FrameReader('s')];
    const frames = bodies.map((body) => writer.encodeFrame(FrameKind.Payload, Buffer.from(body)));
    const stream = Buffer.concat(frames);
    for (const [offset, bits] of flips) stream[offset % stream.length] ^= bits;
    let end = 0;
    const firstCorruptIndex = frames.findIndex((frame) => !frame.equals(stream.subarray(end, (end += frame.length))));
    reader.feed(stream);
    const received: string[] = [];
    const readFrame = () => reader.readFrame({ [FrameKind.Payload]: 1000 });
    try {
      for (let frame = readFrame(); frame; frame = readFrame()) received.push(String(frame.body));
    } catch (error) {
      expect(error).toBeInstanceOf(BusProtocolError);
    }
    expect(received).toEqual(firstCorruptIndex < 0 ? bodies : bodies.slice(0, firstCorruptIndex));
  });
  await fc.assert(property, { seed: 1, numRuns: 2000 });
});

test('frames survive any split of the stream', async () => {
  const property = fc.property(fc.array(fc.uint8Array()), fc.integer({ min: 1, max: 60 }), (bodies, chunkBytes) => {
    const [writer, reader] = [new FrameWriter('s'), new FrameReader('s')];
    const stream = Buffer.concat(bodies.map((body) => writer.encodeFrame(FrameKind.Payload, body)));
    const received: Uint8Array[] = [];
    const readFrame = () => reader.readFrame({ [FrameKind.Payload]: 1000 });
    for (let offset = 0; offset < stream.length; offset += chunkBytes) {
      reader.feed(stream.subarray(offset, offset + chunkBytes));
      for (let frame = readFrame(); frame; frame = readFrame()) received.push(new Uint8Array(frame.body));
    }
    expect(received).toEqual(bodies);
  });
  await fc.assert(property, { seed: 1 });
});

test('without a secret the bus stays on loopback', () => {
  expect(getBusBindAddresses(['*', '-::*'], false)).toEqual(['127.0.0.1', '-::1']);
  expect(getBusBindAddresses(['*', '-::*'], true)).toEqual(['*', '-::*']);
  expect(() => getBusBindAddresses(['127.0.0.1', '192.0.2.1'], false)).toThrow(
    'does not listen on 192.0.2.1 without a secret',
  );
});

test('a node advertises a non-loopback bind address if it has one', () => {
  expect(getBoundHost(['127.0.0.1', '-::1'])).toBe('127.0.0.1');
  expect(getBoundHost(['127.0.0.1', '192.0.2.1'])).toBe('192.0.2.1');
  expect(getBoundHost(['*'])).toBeUndefined();
});
