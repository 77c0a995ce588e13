/** Why a text cannot be a token, if it cannot. A token has to fit in an HTTP header as it is. */
export const faultOfToken = (token: string): string | undefined =>
  /^[!-~]([ -~]*[!-~])?$/.test(token) ? undefined : "The token must be ASCII letters, digits or punctuation."
