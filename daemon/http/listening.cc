#include "daemon/http/listening.h"

#include <boost/asio/ip/v6_only.hpp>
#include <string>
#include <utility>

namespace armada {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;

error_code Bind(tcp::endpoint endpoint, asio::io_context& io,
                std::vector<tcp::acceptor>& acceptors) {
  if (!acceptors.empty()) endpoint.port(acceptors.front().local_endpoint().port());
  for (const tcp::acceptor& other : acceptors) {
    if (other.local_endpoint() == endpoint) return {};
  }
  tcp::acceptor acceptor(io);
  error_code error;
  acceptor.open(endpoint.protocol(), error);
  if (!error) acceptor.set_option(tcp::acceptor::reuse_address(true), error);
  if (!error && endpoint.address().is_v6()) acceptor.set_option(asio::ip::v6_only(false), error);
  if (!error) acceptor.bind(endpoint, error);
  if (!error) acceptor.listen(tcp::acceptor::max_listen_connections, error);
  if (!error) acceptors.push_back(std::move(acceptor));
  return error;
}

}  // namespace

error_code ListenAtPort(const Port& port, asio::io_context& io,
                        std::vector<tcp::acceptor>& acceptors) {
  std::string host = port.host();
  const std::string number = port.address.substr(host.size() + 1);
  if (host.starts_with('[')) host = host.substr(1, host.size() - 2);
  error_code error;
  const auto found = tcp::resolver(io).resolve(host, number, tcp::resolver::numeric_service, error);
  for (const auto& entry : found) {
    error = Bind(entry.endpoint(), io, acceptors);
    if (error == asio::error::address_family_not_supported && host == "::") {
      error = Bind(tcp::endpoint(tcp::v4(), entry.endpoint().port()), io, acceptors);
    }
    if (error == asio::error::address_in_use) return error;
  }
  return acceptors.empty() ? error : error_code();
}

}  // namespace armada
