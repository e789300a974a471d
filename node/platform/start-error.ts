/** A failure to start a node. The message is one line that names the cause and the fix. */
export class StartError extends Error {}
