/** Sends administrative commands to the nodes of a cluster, and converts their failures to UserErrors. */
import { ReplyError } from '../../node/protocol/errors.ts';
import type { Decoding, Reply } from '../../node/protocol/reply-parser.ts';

import { type Argument, RouterError } from '../../router/core/index.ts';
import { UserError } from '../terminal/user-error.ts';
import type { ClusterAccess } from './access.ts';
import { ConnectionPool } from './connection-pool.ts';
import type { Reporter } from './reporter.ts';

/** A configuration change may wait for several votes. */
const CHANGE_TIMEOUT_MS = 30_000;
const QUERY_TIMEOUT_MS = 3000;
const AUTH_HINT = ' Give the password in SLOTKEEP_PASSWORD or --password-file.';

export class Admin {
  readonly reporter: Reporter;
  /** Updated by each discovery, so that the original seed node can leave the cluster. */
  readonly seeds: Set<string>;
  private readonly pool: ConnectionPool;

  constructor({ seeds, authOptions }: ClusterAccess, reporter: Reporter) {
    this.seeds = new Set(seeds);
    this.pool = new ConnectionPool(authOptions);
    this.reporter = reporter;
  }

  /** Sends a read-only command. Retries once if the connection closes, as it does when the node is demoted. */
  async query(address: string, args: Argument[], decoding: Decoding = 'utf8'): Promise<Reply> {
    const attempt = () => this.pool.use(address, QUERY_TIMEOUT_MS, (connection) => connection.request(args, decoding));
    return attempt()
      .catch((error) => (error.code === 'CONNECTION_CLOSED' ? attempt() : Promise.reject(error)))
      .catch((error) => Promise.reject(toUserError(address, args, error)));
  }

  execute(address: string, ...args: Argument[]): Promise<Reply> {
    return this.pool
      .use(address, CHANGE_TIMEOUT_MS, (connection) => connection.request(args, 'utf8'))
      .catch((error) => Promise.reject(toUserError(address, args, error)));
  }

  /** Closes all connections. An operation in progress fails at its next command. */
  close(): void {
    this.pool.close();
  }
}

function toUserError(address: string, args: Argument[], error: Error): Error {
  if (!(error instanceof ReplyError || error instanceof RouterError)) return error;
  const hint = /NOAUTH|WRONGPASS/.test(error.message) ? AUTH_HINT : '';
  const prefix = error instanceof ReplyError ? `${address} rejected ${args.slice(0, 2).join(' ')}: ` : '';
  return new UserError(`${prefix}${error.message.replace(/^ERR /, '').replace(/\.?$/, '.')}${hint}`);
}
