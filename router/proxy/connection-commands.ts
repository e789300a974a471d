/** The handlers of the commands that change a client's identity or end its connection. */
import type { Args } from '../../node/protocol/args.ts';
import { parseLabel } from '../../node/protocol/client-labels.ts';
import { ReplyError, SYNTAX_ERROR } from '../../node/protocol/errors.ts';
import { writeTree } from '../../node/protocol/reply-tree.ts';
import { ROUTING_OPTION } from '../../node/protocol/routing-mode.ts';
import { copyArgument, Router } from '../core/index.ts';
import type { Credentials } from './accounts.ts';
import { OK, type ReplyCallback } from './reply-queue.ts';
import type { Session } from './session.ts';

function readCredentials(args: Args, usernameIndex: number | undefined, passwordIndex: number): Credentials {
  const username = usernameIndex === undefined ? undefined : copyArgument(args, usernameIndex);
  return { username, password: copyArgument(args, passwordIndex) };
}

async function authenticate(
  session: Session,
  credentials: Credentials | undefined,
  protocol = session.identity.protocol,
): Promise<void> {
  const authError = credentials && (await session.context.accounts.verifyCredentials(credentials));
  if (authError) throw authError;
  if (credentials || protocol !== session.identity.protocol)
    session.setIdentity({ ...session.identity, ...credentials, protocol });
}

export async function runHello(session: Session, args: Args): Promise<ReplyCallback> {
  const versionError = new ReplyError('ERR Protocol version is not an integer or out of range');
  const protocol = args.count > 1 ? args.getInt(1, versionError) : session.identity.protocol;
  if (protocol !== 2 && protocol !== 3) throw new ReplyError('NOPROTO unsupported protocol version');
  let credentials: Credentials | undefined;
  let name: string | undefined;
  const isRouting = args.count === 3 && args.is(2, ROUTING_OPTION);
  for (let i = 2; i < args.count && !isRouting; i++) {
    if (args.is(i, 'AUTH') && i + 2 < args.count) credentials = readCredentials(args, ++i, ++i);
    else if (args.is(i, 'SETNAME') && i + 1 < args.count) name = parseLabel(args, ++i);
    else throw new ReplyError(`ERR Syntax error in HELLO option '${args.getExcerpt(i)}'`);
  }
  if (!credentials && !session.isAuthenticated) {
    throw new ReplyError('NOAUTH HELLO must be called with the client already authenticated, or with its AUTH option');
  }
  await authenticate(session, credentials, protocol);
  session.client.replies.isRouting ||= isRouting;
  if (name !== undefined) session.labels.set('name', name);
  const { server, version } = session.context.backend.hello as Record<string, string>;
  const properties = {
    server,
    version,
    proto: protocol,
    id: session.id,
    mode: 'standalone',
    role: 'master',
    modules: [],
  };
  return (writer) => writeTree(writer, { ...properties, router: 1 });
}

export async function runSelect(session: Session, args: Args): Promise<ReplyCallback> {
  const identity = { ...session.identity, database: args.getInt(1) };
  if (identity.database === session.identity.database) return OK;
  const probeRouter = new Router(session.context.backend, identity, false);
  try {
    // A database that does not exist fails the handshake.
    await probeRouter.checkHandshake(['PING']);
  } finally {
    probeRouter.close();
  }
  session.setIdentity(identity);
  return OK;
}

export function runAuth(session: Session, args: Args): Promise<ReplyCallback> {
  if (args.count > 3) throw SYNTAX_ERROR;
  return authenticate(session, readCredentials(args, args.count === 3 ? 1 : undefined, args.count - 1)).then(() => OK);
}

export async function runReset(session: Session): Promise<ReplyCallback> {
  await session.reset();
  return (writer) => writer.status('RESET');
}

export function runQuit(session: Session): ReplyCallback {
  session.client.isEnding = true;
  return OK;
}
