import { BASE } from "../paths";

export function Brand() {
  return (
    <span className="brand">
      <img src={`${BASE}/icon.svg`} alt="" width={22} height={22} />
      <span>Lookout</span>
    </span>
  );
}
