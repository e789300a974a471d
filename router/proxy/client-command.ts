/** The CLIENT subcommands, which apply to the proxy's own clients. */

import type { Args } from '../../node/protocol/args.ts';
import { Buf } from '../../node/protocol/bytes.ts';
import { type FilteredFields, formatReport, parseFilters } from '../../node/protocol/client-filters.ts';
import { parseLabel } from '../../node/protocol/client-labels.ts';
import { ReplyError, SYNTAX_ERROR } from '../../node/protocol/errors.ts';
import { performance } from '../../node/protocol/real-timers.ts';
import { toSetReply, writeTree } from '../../node/protocol/reply-tree.ts';
import { copyArgument } from '../core/index.ts';
import { estimateArgumentBytes } from './client-memory.ts';
import { OK, type ReplyCallback } from './reply-queue.ts';
import type { CommandHandler, Session } from './session.ts';
import { Tracking } from './tracking.ts';

const PREFIX = Buffer.from('PREFIX');
const TRACKING_MODE = /^(BCAST|OPTIN|OPTOUT|NOLOOP)$/;

function getUsername({ identity }: Session): string {
  return identity.username?.toString('latin1') ?? 'default';
}

function buildReport(session: Session): FilteredFields & { resp: number } {
  const { id, address, identity, labels, client } = session;
  const nowMs = performance.now();
  const flags = [
    session.subscriptions.isActive && 'P',
    session.transaction && 'x',
    session.isBlocked && 'b',
    session.tracking && 't',
  ];
  return {
    id,
    addr: address,
    laddr: session.localAddress,
    name: labels.get('name') ?? '',
    age: Math.floor((nowMs - client.createdAtMs) / 1000),
    idle: Math.floor((nowMs - client.lastReadAtMs) / 1000),
    flags: flags.filter(Boolean).join('') || 'N',
    capa: '',
    db: identity.database,
    user: getUsername(session),
    resp: identity.protocol,
    'lib-name': labels.get('lib-name') ?? '',
    'lib-ver': labels.get('lib-ver') ?? '',
  };
}

function reportBrokenRedirect(session: Session, redirectId: number): void {
  if (session.tracking !== undefined) session.tracking.isRedirectBroken = true;
  if (session.identity.protocol !== 3) return;
  session.push((writer) => {
    writer.push(2);
    writer.bulkText('tracking-redir-broken');
    writer.integer(redirectId);
  });
}

function sendInvalidation(session: Session, redirectId: number, keys: Buffer[] | null): void {
  const receiver = redirectId === 0 ? session : session.context.sessions.get(redirectId);
  if (receiver === undefined) return reportBrokenRedirect(session, redirectId);
  const isResp3 = receiver.identity.protocol === 3;
  if (!isResp3 && !receiver.subscriptions.isExclusive) return;
  receiver.push((writer) => {
    const leadingFields = isResp3 ? ['invalidate'] : ['message', '__redis__:invalidate'];
    writer.push(leadingFields.length + 1);
    for (const field of leadingFields) writer.bulkText(field);
    if (keys === null) return writer.null();
    writer.array(keys.length);
    for (const key of keys) writer.bulk(new Buf(key), 0, key.length);
  });
}

async function startTracking(session: Session, args: Args): Promise<ReplyCallback> {
  const { backend, sessions } = session.context;
  const trackingArgs = [...(session.tracking?.options.args ?? [])];
  const modes = new Set(session.tracking?.options.modes);
  const stateBytes = session.state.get('tracking prefixes');
  const addedBytes = estimateArgumentBytes(args, 3);
  session.state.checkCapacity('tracking prefixes', addedBytes);
  let redirectId = 0;
  for (let i = 3; i < args.count; i++) {
    const option = args.getKeyword(i);
    if ((option === 'REDIRECT' || option === 'PREFIX') && ++i === args.count) throw SYNTAX_ERROR;
    if (option === 'REDIRECT') redirectId = args.getInt(i);
    else if (option === 'PREFIX') trackingArgs.push(PREFIX, copyArgument(args, i));
    else if (!modes.has(option)) {
      modes.add(option);
      trackingArgs.push(copyArgument(args, i));
    }
  }
  if (redirectId !== 0 && !sessions.has(redirectId)) {
    throw new ReplyError('ERR The client ID you want redirect to does not exist');
  }
  const hasGrown = trackingArgs.length > (session.tracking?.options.args.length ?? 0);
  if (hasGrown) session.state.resize('tracking prefixes', stateBytes + addedBytes);
  const tracking = new Tracking(backend, {
    args: trackingArgs,
    modes,
    redirectId,
    getIdentity: () => session.identity,
    invalidate: (keys) => sendInvalidation(session, redirectId, keys),
  });
  try {
    // A command for every shard makes the servers validate the options, and starts BCAST mode on all of them.
    await tracking.router.checkHandshake(['DBSIZE']);
    if (!sessions.has(session.id)) throw new ReplyError('ERR the client has disconnected');
  } catch (error) {
    tracking.close();
    session.state.resize('tracking prefixes', stateBytes);
    throw error;
  }
  if (session.tracking !== undefined) tracking.options.invalidate(null);
  session.setTracking(tracking);
  return OK;
}

export const CLIENT_HANDLERS: Record<string, CommandHandler> = {
  'client|id': (session) => (writer) => writer.integer(session.id),
  'client|info': (session) => (writer) => writer.verbatim(formatReport(buildReport(session))),
  // The router cannot evaluate ACL permissions, so each user sees only their own connections.
  'client|list': (session, args) => {
    const context = { callerId: session.id, databaseCount: Number.POSITIVE_INFINITY, hasUser: () => true };
    const filter = parseFilters(args, context, false);
    const userSessions = [...session.context.sessions.values()].filter(
      (otherSession) => otherSession.isAuthenticated && getUsername(otherSession) === getUsername(session),
    );
    return (writer) => writer.verbatim(userSessions.map(buildReport).filter(filter).map(formatReport).join(''));
  },
  'client|getname': (session) => (writer) => writeTree(writer, session.labels.get('name') || null),
  'client|setname': (session, args) => {
    session.labels.set('name', parseLabel(args, 2));
    return OK;
  },
  'client|setinfo': (session, args) => {
    const name = args.getExcerpt(2).toLowerCase();
    if (name !== 'lib-name' && name !== 'lib-ver')
      throw new ReplyError(`ERR Unrecognized option '${args.getExcerpt(2)}'`);
    session.labels.set(name, parseLabel(args, 3, name));
    return OK;
  },
  'client|capa': () => OK,
  'client|tracking': (session, args) => {
    if (args.is(2, 'ON')) return startTracking(session, args);
    if (!args.is(2, 'OFF')) throw SYNTAX_ERROR;
    for (let i = 3; i < args.count; i++) {
      // As on a server, the known options are accepted and have no effect.
      const isValidOption = /^(REDIRECT|PREFIX)$/.test(args.getKeyword(i))
        ? ++i < args.count
        : TRACKING_MODE.test(args.getKeyword(i));
      if (!isValidOption) throw SYNTAX_ERROR;
    }
    session.setTracking(undefined);
    session.state.resize('tracking prefixes', 0);
    return OK;
  },
  'client|caching': (session, args) => {
    const keyword = args.getKeyword(2);
    if (keyword !== 'YES' && keyword !== 'NO') throw SYNTAX_ERROR;
    const mode = keyword === 'YES' ? 'OPTIN' : 'OPTOUT';
    if (!session.tracking?.options.modes.has(mode)) {
      throw new ReplyError(`ERR CLIENT CACHING ${keyword} is only valid when tracking is enabled in ${mode} mode.`);
    }
    session.cachingCommand = ['CLIENT', 'CACHING', keyword];
    return OK;
  },
  'client|getredir': (session) => (writer) => writer.integer(session.tracking?.options.redirectId ?? -1),
  'client|trackinginfo': ({ tracking }) => {
    const { modes = [], redirectId = -1, args: trackingArgs = [] } = tracking?.options ?? {};
    const flags = [tracking ? 'on' : 'off', ...modes].map((flag) => flag.toLowerCase());
    if (tracking?.isRedirectBroken) flags.push('broken_redirect');
    const prefixes = trackingArgs.filter((_, i) => trackingArgs[i - 1] === PREFIX).map(String);
    return (writer) => writeTree(writer, { flags: toSetReply(flags), redirect: redirectId, prefixes });
  },
};
