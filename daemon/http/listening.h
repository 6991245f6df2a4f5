#pragma once

// For this folder alone.

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <vector>

#include "daemon/rpc/port.h"

namespace armada {

// Adds an acceptor at each address of the port's host that this machine has.
boost::system::error_code ListenAtPort(const Port& port, boost::asio::io_context& io,
                                       std::vector<boost::asio::ip::tcp::acceptor>& acceptors);

}  // namespace armada
