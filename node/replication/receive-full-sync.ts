/** Receives a full sync's snapshot into memory and onto disk, and replaces the old data once it is complete. */
import type { ReplicationIds } from '../log/history.ts';
import { readTermsField } from '../persistence/position.ts';
import { DetachedDatabases } from '../persistence/rdb/destinations.ts';
import { RdbLoader } from '../persistence/rdb/loader.ts';
import type { ReplicationContext } from './context.ts';
import type { PrimarySocket } from './primary-socket.ts';

export interface FullSyncOptions {
  readonly replicationIds: ReplicationIds;
  readonly offset: number;
  onProgress(readBytes: number, totalBytes: number | undefined): void;
  /** Either runs `swap`, which is irreversible, or throws. */
  commit(swap: () => Promise<void>): Promise<void>;
}

export async function receiveFullSync(
  context: ReplicationContext,
  input: PrimarySocket,
  options: FullSyncOptions,
): Promise<void> {
  const { keyspace, libraries } = context;
  const header = await input.readLine();
  const [, mark, size] = /^\$(?:EOF:(.{40})|(\d+))$/s.exec(header) ?? [];
  if (mark === undefined && size === undefined)
    throw new Error(`the primary sent ${JSON.stringify(header)} instead of an RDB header`);
  const totalBytes = size === undefined ? undefined : Number(size);

  const file = await context.storage.receiveSync();
  const detached = new DetachedDatabases(keyspace);
  const loader = new RdbLoader(keyspace, detached);
  try {
    while (!loader.isDone) {
      const chunk = await input.readChunk();
      await loader.write(chunk);
      await file.write(chunk.subarray(0, chunk.length - loader.rest.length));
      options.onProgress(loader.offset, totalBytes);
    }
    input.unread(loader.rest);
    if (mark === undefined && loader.offset !== totalBytes) {
      throw new Error(`full sync failed: the RDB payload has ${loader.offset} bytes, expected ${totalBytes}`);
    }
    if (mark !== undefined && (await readText(input, mark.length)) !== mark) {
      throw new Error('full sync failed: the RDB payload is not followed by its EOF mark');
    }
    const dbIndex = Math.max(0, Number(loader.contents.aux.get('repl-stream-db') ?? 0));
    if (keyspace.databases[dbIndex] === undefined)
      throw new Error(`the snapshot selects database ${dbIndex}, and this node has only ${keyspace.databases.length}`);

    const replicationIds = { ...options.replicationIds, terms: readTermsField(loader.contents.aux) };
    await options.commit(() =>
      file.commit({ replicationIds, offset: options.offset, dbIndex }, () => {
        detached.swapIn();
        libraries.clear();
        for (const [name, library] of loader.contents.libraries) libraries.set(name, library);
      }),
    );
    loader.contents.warnAboutSkipped(context.logger);
  } catch (error) {
    loader.abort();
    detached.discard();
    await file.discard();
    throw error;
  }
}

async function readText(input: PrimarySocket, sizeBytes: number): Promise<string> {
  let text = '';
  while (text.length < sizeBytes) text += (await input.readChunk(sizeBytes - text.length)).toString('latin1');
  return text;
}
