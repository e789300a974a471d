/** Loading intact, torn and corrupt AOFs. */
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { StartError } from '../../../node/platform/start-error.ts';
import { SimulatedDisk } from '../../simulation/platform/disk.ts';
import { readDataset } from '../../support/dataset.ts';
import { loadNode, openNode } from '../../support/in-process-node.ts';
import { SMALL_SAMPLES } from '../../support/samples.ts';
import { generateSteps, loadWorkloads } from '../../support/workloads/workload.ts';

const MANIFEST = 'appendonlydir/appendonly.aof.manifest';
const getPartPath = (n: number) => `appendonlydir/appendonly.aof.${n}.incr.aof`;

/** Each line is an annotation, or the space-separated arguments of a command. */
function encodeResp(...lines: string[]): string {
  const encodeCommand = (argv: string[]) =>
    `*${argv.length}\r\n${argv.map((arg) => `$${arg.length}\r\n${arg}\r\n`).join('')}`;
  return lines.map((line) => (line.startsWith('#') ? `${line}\r\n` : encodeCommand(line.split(' ')))).join('');
}

function createDisk(...parts: string[]): SimulatedDisk {
  const manifest = parts.map((_, i) => `file appendonly.aof.${i + 1}.incr.aof seq ${i + 1} type i\n`).join('');
  const files = parts.map((text, i): [string, Buffer] => [getPartPath(i + 1), Buffer.from(text, 'latin1')]);
  return new SimulatedDisk([[MANIFEST, Buffer.from(manifest)], ...files]);
}

const SET_A = encodeResp('SET a 1');

test('a file that is truncated at any offset yields only complete commands and transactions', async () => {
  const transaction = encodeResp('MULTI', 'INCR a', '#TS:1', 'INCR a', 'EXEC');
  for (let size = 0; size <= transaction.length; size++) {
    const disk = createDisk(SET_A + transaction.slice(0, size));
    const isComplete = size === transaction.length;
    expect((await loadNode(disk)).call('GET', 'a')).toBe(isComplete ? '3' : '1');
    expect(disk.files.get('appendonly.aof.torn')?.toString() ?? '').toBe(isComplete ? '' : transaction.slice(0, size));
  }
});

test('a transaction may be longer than a batch and than a read', async () => {
  const long = encodeResp('MULTI') + encodeResp('INCR a').repeat(60_000) + encodeResp('EXEC');
  expect((await loadNode(createDisk(SET_A + long + encodeResp('INCR a')))).call('GET', 'a')).toBe('60002');
});

test('a key is not expired in the middle of a replay', async () => {
  const node = await loadNode(createDisk(encodeResp('SET a 1 PXAT 5', 'INCR a', 'PERSIST a')));
  expect(node.call('GET', 'a')).toBe('2');
});

test.each([
  ['stray bytes', [`${SET_A}oops\r\n${SET_A}`], 'at offset 27: expected the start of a command'],
  ['a wrong length', [SET_A + SET_A.replace('$3', '$2') + SET_A], 'at offset 27: protocol error: invalid CRLF'],
  ['an unknown command', [SET_A + encodeResp('JSON.SET a b')], 'at offset 27: "JSON.SET" failed: ERR unknown command'],
  ['a command that fails', [SET_A + encodeResp('LPUSH a b')], 'at offset 27: "LPUSH" failed: WRONGTYPE'],
  ['a corrupt annotation', [encodeResp('#SLOTKEEP:1 more')], 'at offset 0: an annotation is corrupt'],
  ['a torn part before the last', [`${SET_A}*3`, SET_A], 'at offset 27: the part is truncated'],
])('%s fails the start, and no file is changed', async (_, parts, cause) => {
  const disk = createDisk(...parts);
  const before = disk.files;
  await expect(loadNode(disk)).rejects.toThrow(`${getPartPath(1)}: ${cause}`);
  expect(disk.files).toEqual(before);
});

test('a torn tail fails the start with aof-load-truncated no', async () => {
  const opening = loadNode(createDisk(`${SET_A}*3`), ['--aof-load-truncated', 'no']);
  await expect(opening).rejects.toThrow('at offset 27: the last command is incomplete');
});

test.each([
  [MANIFEST, 'the file is missing, but appendonly.aof.1.incr.aof'],
  [getPartPath(1), 'the file is missing'],
])('a missing %s fails the start', async (path, cause) => {
  const disk = createDisk(SET_A);
  await disk.remove(path);
  await expect(loadNode(disk)).rejects.toThrow(`${path}: ${cause}`);
});

test('a single-file AOF with an RDB preamble is loaded and converted', async () => {
  const source = await openNode();
  source.call('SET', 'a', 5);
  const disk = new SimulatedDisk([
    ['appendonly.aof', Buffer.concat([await source.save(), Buffer.from(encodeResp('INCR a'))])],
  ]);
  const node = await loadNode(disk);
  expect(node.call('INCR', 'a')).toBe(7);
  await node.waitUntilCommitted();
  expect((await loadNode(disk)).call('GET', 'a')).toBe('7');
});

test('random commands of every family replay to the same data', async () => {
  const disk = new SimulatedDisk();
  const node = await loadNode(disk);
  // Consumer groups are excluded: a replay sets their consumers' seen times.
  const steps = generateSteps(await loadWorkloads(), 1, 3000).filter(
    (step) => !/STREAMS|XCLAIM|XAUTO|XGROUP/.test(step.join()),
  );
  for (const argv of steps.flat()) node.send(...argv);
  await node.waitUntilCommitted();
  expect(await readDataset(await loadNode(new SimulatedDisk(disk.files)))).toEqual(await readDataset(node));
});

test('a randomly edited AOF is loaded or rejected, and never crashes the reader', async () => {
  const disk = new SimulatedDisk();
  const node = await loadNode(disk);
  for (const argv of [['MULTI'], ['SET', 'a', 1], ['INCR', 'a'], ['EXEC'], ...SMALL_SAMPLES]) node.call(...argv);
  await node.waitUntilCommitted();
  const edit = fc.record({
    path: fc.constantFrom(MANIFEST, getPartPath(1), getPartPath(1), getPartPath(1), getPartPath(1)),
    offset: fc.noBias(fc.nat(20_000)),
    removedBytes: fc.constantFrom(0, 1, 1, 7, 300),
    inserted: fc.constantFrom(
      '',
      '0',
      '9',
      '-',
      '*',
      '$',
      '#',
      '\r\n',
      '\0',
      '\xff',
      '*0\r\n',
      encodeResp('MULTI'),
      encodeResp('EXEC'),
    ),
  });
  const outcomes = new Set<string>();
  const property = fc.property(fc.array(edit, { minLength: 1, maxLength: 3 }), async (edits) => {
    const { files } = disk;
    for (const { path, offset, removedBytes, inserted } of edits) {
      const text = files.get(path)?.toString('latin1') ?? '';
      const start = offset % (text.length + 1);
      files.set(path, Buffer.from(text.slice(0, start) + inserted + text.slice(start + removedBytes), 'latin1'));
    }
    const editedDisk = new SimulatedDisk(files);
    try {
      await readDataset(await loadNode(editedDisk));
      outcomes.add('loaded');
    } catch (error) {
      if (!(error instanceof StartError)) throw error;
      expect(editedDisk.files).toEqual(files);
      outcomes.add('rejected');
    }
  });
  await fc.assert(property, { seed: 1, numRuns: 250 });
  expect(outcomes).toEqual(new Set(['loaded', 'rejected']));
});
