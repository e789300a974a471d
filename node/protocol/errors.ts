/**
 * An error reply. The message is the text after RESP's `-`.
 *
 * A handler throws one to reject a command, and the executor writes it as the reply. It does not indicate a bug, so it
 * has no stack trace, which would cost ten times as much as the command.
 */
export class ReplyError extends Error {
  constructor(message: string) {
    const { stackTraceLimit } = Error;
    Error.stackTraceLimit = 0;
    super(message);
    Error.stackTraceLimit = stackTraceLimit;
  }
}

export const SYNTAX_ERROR = new ReplyError('ERR syntax error');
export const WRONG_TYPE = new ReplyError('WRONGTYPE Operation against a key holding the wrong kind of value');
export const NOT_AN_INTEGER = new ReplyError('ERR value is not an integer or out of range');
export const NOT_A_FLOAT = new ReplyError('ERR value is not a valid float');
export const NOT_POSITIVE = new ReplyError('ERR value is out of range, must be positive');
export const NO_SUCH_KEY = new ReplyError('ERR no such key');

/** `name` is lower case, as in `get` or `client|kill`. */
export function createArityError(name: string): ReplyError {
  return new ReplyError(`ERR wrong number of arguments for '${name}' command`);
}

/** `parent` is upper case, and `subcommand` is spelled as the client sent it. */
export function createSubcommandError(parent: string, subcommand: string): ReplyError {
  return new ReplyError(`ERR unknown subcommand or wrong number of arguments for '${subcommand}'. Try ${parent} HELP.`);
}
