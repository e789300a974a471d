/** The launcher's startup summary: a table of the nodes, and an example command. */
import type { NodeLine } from '../admin/node-info.ts';
import { LOOPBACK } from '../system/ports.ts';
import { formatTable } from '../terminal/table.ts';
import type { LocalNode } from './local-node.ts';
import { type ClusterPlan, getConnectHost, usesTls } from './plan.ts';

/** `lines` has each node's own line of CLUSTER NODES, in the order of `nodes`. */
export function formatSummary(plan: ClusterPlan, nodes: LocalNode[], lines: NodeLine[]): string {
  const host = getConnectHost(plan);
  const rows = lines.map(({ primaryId, slots }, index) => {
    const primary = nodes[lines.findIndex(({ id }) => id === primaryId)];
    const role = primaryId ? `replica of ${primary?.port ?? primaryId}` : 'primary';
    const { port, process } = nodes[index];
    return [`node-${index + 1}`, `${host}:${port}`, role, slots.join(' '), String(process.pid)];
  });
  const { port } = nodes[0];
  const address = host === LOOPBACK ? `-p ${port}` : `-h ${host} -p ${port}`;
  return [
    formatTable([['NODE', 'ADDRESS', 'ROLE', 'SLOTS', 'PID'], ...rows]),
    '',
    ...(plan.routerPort === undefined
      ? []
      : [`Router:        ${host}:${plan.routerPort}, for clients without cluster support`]),
    `Data and logs: ${plan.dataDir}`,
    `Try it:        redis-cli -c ${address}${formatAuthFlags(plan)} set greeting hello`,
  ].join('\n');
}

function formatAuthFlags(plan: ClusterPlan): string {
  const certificate = plan.settings['tls-auth-clients'] === 'no' ? '' : ' --cert CERT --key KEY';
  return (usesTls(plan) ? ` --tls --cacert CA${certificate}` : '') + (plan.settings.requirepass ? ' --askpass' : '');
}
