/** Records the role changes of each node during a run. */
import { setTimeout as sleep } from 'node:timers/promises';
import { withTimeout } from '../../system/wait-until.ts';
import type { Cluster } from './cluster.ts';
import type { Role } from './node.ts';

const SAMPLE_MS = 200;

export interface RoleHistory {
  readonly node: string;
  readonly changes: { readonly atMs: number; readonly role: Role }[];
}

/** Returns one history per node, which is appended to until `signal` is aborted. */
export function recordRoles({ nodes, faultLog }: Cluster, signal: AbortSignal): RoleHistory[] {
  return nodes.map((node) => {
    const changes: RoleHistory['changes'] = [];
    const pollRole = async () => {
      for (; !signal.aborted; await sleep(SAMPLE_MS)) {
        // If the node is paused or killed during the request, the next sample records it.
        const role = await withTimeout(node.readRole(), SAMPLE_MS).catch(() => undefined);
        if (role && role !== changes.at(-1)?.role && !signal.aborted) changes.push({ atMs: faultLog.nowMs, role });
      }
    };
    void pollRole();
    return { node: node.name, changes };
  });
}
